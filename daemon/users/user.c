#include "daemon/users/user.h"

#include "common/base/error.h"
#include "common/base/units.h"

struct shared_charge {
    const void *object;
    unsigned references;
    struct kc_charge charge;
};

void kc_users_deinit(struct kc_users *users)
{
    KC_MAP_EACH (user, &users->by_uid, struct kc_user) {
        kc_map_free_values(&user->shared_charges);
        kc_map_deinit(&user->memory_pools);
    }
    kc_map_free_values(&users->by_uid);
}

struct kc_user *kc_users_get(struct kc_users *users, uid_t uid)
{
    struct kc_user *user = kc_map_get(&users->by_uid, KC_SPAN_OF(uid));
    if (user)
        return user;

    user = malloc(sizeof(*user));
    if (!user)
        return NULL;
    *user = (struct kc_user){.uid = uid, .config = users->config};
    for (size_t i = 0; i < KC_COUNT(user->queues); i++)
        kc_list_init(&user->queues[i]);
    kc_list_init(&user->hashing);
    kc_list_init(&user->digest_waiters);
    if (kc_map_put(&users->by_uid, KC_SPAN_OF(user->uid), user) < 0) {
        free(user);
        return NULL;
    }
    return user;
}

bool kc_user_is_admin(const struct kc_user *user)
{
    return user->uid == 0 || user->uid == user->config->own_uid ||
           kc_uids_contain(&user->config->admins, user->uid);
}

int64_t kc_user_publishes_for(const struct kc_user *user)
{
    return kc_uids_contain(&user->config->trusted_publishers, user->uid) ? KC_EVERYONE : user->uid;
}

int kc_user_charge(struct kc_user *user, struct kc_charge *charge, uint64_t bytes)
{
    if (!user)
        return 0;
    if (user->queued_bytes + bytes > user->config->max_queued_per_user)
        return kc_fail(KC_ELIMIT,
                       "the requests of user %u would hold more than the limit of %s in the daemon "
                       "(server.max_queued_per_user)",
                       user->uid, kc_format_bytes(user->config->max_queued_per_user).text);
    user->queued_bytes += bytes;
    *charge = (struct kc_charge){user, charge->bytes + bytes};
    return 0;
}

void kc_charge_deinit(struct kc_charge *charge)
{
    if (charge->user)
        charge->user->queued_bytes -= charge->bytes;
    *charge = (struct kc_charge){0};
}

int kc_user_charge_shared(struct kc_user *user, const void *object, uint64_t bytes)
{
    struct shared_charge *shared = kc_map_get(&user->shared_charges, KC_SPAN_OF(object));
    if (shared) {
        shared->references++;
        return 0;
    }

    shared = malloc(sizeof(*shared));
    if (!shared)
        return kc_fail_memory();
    *shared = (struct shared_charge){.object = object, .references = 1};
    int rc = kc_user_charge(user, &shared->charge, bytes);
    if (rc == 0)
        rc = kc_map_put(&user->shared_charges, KC_SPAN_OF(shared->object), shared);
    if (rc < 0) {
        kc_charge_deinit(&shared->charge);
        free(shared);
    }
    return rc;
}

void kc_user_refund_shared(struct kc_user *user, const void *object)
{
    struct shared_charge *shared = kc_map_get(&user->shared_charges, KC_SPAN_OF(object));
    if (--shared->references > 0)
        return;
    kc_map_remove(&user->shared_charges, KC_SPAN_OF(object));
    kc_charge_deinit(&shared->charge);
    free(shared);
}
