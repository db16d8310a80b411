#include "daemon/users/user.h"
#include "tests/unit/helpers/unit.h"

static const struct kc_config config = {.own_uid = 5,
                                        .admins = {.uids = {6}, .count = 1},
                                        .trusted_publishers = {.uids = {7}, .count = 1},
                                        .max_queued_per_user = 100};

#define USERS(name) KC_CLEANUP(kc_users_deinit) struct kc_users name = {.config = &config}

KC_TEST(rights_come_from_the_configuration)
{
    USERS(users);
    for (uid_t uid = 0; uid < 9; uid++) {
        const struct kc_user *user = kc_users_get(&users, uid);
        assert_int_equal(kc_user_is_admin(user), uid == 0 || uid == 5 || uid == 6);
        assert_int_equal(kc_user_publishes_for(user), uid == 7 ? KC_EVERYONE : uid);
    }
}

KC_TEST(each_user_is_charged_up_to_the_limit_and_refunded)
{
    USERS(users);
    struct kc_user *one = kc_users_get(&users, 1), *other = kc_users_get(&users, 2);
    struct kc_charge charge = {0}, others = {0};
    assert_ok(kc_user_charge(one, &charge, 60));
    assert_ok(kc_user_charge(one, &charge, 40));
    assert_fails(kc_user_charge(one, &charge, 1), KC_ELIMIT, "server.max_queued_per_user");
    assert_ok(kc_user_charge(other, &others, 100));
    kc_charge_deinit(&charge);
    assert_int_equal(kc_users_get(&users, 1)->queued_bytes, 0);
    assert_int_equal(other->queued_bytes, 100);
}

KC_TEST(a_shared_object_is_charged_once)
{
    USERS(users);
    struct kc_user *user = kc_users_get(&users, 1);
    assert_ok(kc_user_charge_shared(user, &config, 80));
    assert_ok(kc_user_charge_shared(user, &config, 80));
    assert_int_equal(kc_user_charge_shared(user, &users, 80), KC_ELIMIT);
    kc_user_refund_shared(user, &config);
    assert_int_equal(user->queued_bytes, 80);
    kc_user_refund_shared(user, &config);
    assert_int_equal(user->queued_bytes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rights_come_from_the_configuration),
        cmocka_unit_test(each_user_is_charged_up_to_the_limit_and_refunded),
        cmocka_unit_test(a_shared_object_is_charged_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
