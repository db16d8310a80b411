/* Intrusive circular lists. A head is initialised; a link that is in no list is zeroed. */
#pragma once

#include <stdbool.h>

#include "common/base/cleanup.h"

struct kc_list {
    struct kc_list *next;
    struct kc_list *previous;
};

static inline void kc_list_init(struct kc_list *head)
{
    head->next = head->previous = head;
}

static inline bool kc_list_empty(const struct kc_list *head)
{
    return head->next == head;
}

static inline bool kc_list_linked(const struct kc_list *link)
{
    return link->next != NULL;
}

/* Does nothing to a link that is in no list. */
static inline void kc_list_remove(struct kc_list *link)
{
    if (!kc_list_linked(link))
        return;
    link->previous->next = link->next;
    link->next->previous = link->previous;
    *link = (struct kc_list){0};
}

/* Both take the link out of the list that it was in. */
static inline void kc_list_append(struct kc_list *head, struct kc_list *link)
{
    kc_list_remove(link);
    *link = (struct kc_list){.next = head, .previous = head->previous};
    head->previous->next = link;
    head->previous = link;
}

static inline void kc_list_prepend(struct kc_list *head, struct kc_list *link)
{
    kc_list_remove(link);
    kc_list_append(head->next, link);
}

/* Moves every link of `from` to the end of `to`. */
static inline void kc_list_splice(struct kc_list *to, struct kc_list *from)
{
    while (!kc_list_empty(from))
        kc_list_append(to, from->next);
}

static inline void *kc_list_item(const struct kc_list *head, struct kc_list *link, size_t offset)
{
    return link == head ? NULL : (char *)link - offset;
}

#define KC_LIST_FIRST(head, type, member)                                                          \
    ((type *)kc_list_item(head, (head)->next, offsetof(type, member)))

/* The body may remove the present item, but no other. */
#define KC_LIST_EACH(item, head, type, member)                                                     \
    for (__typeof__(type) *item = KC_LIST_FIRST(head, type, member), *item##_next;                 \
         (item) &&                                                                                 \
         (item##_next = kc_list_item(head, (item)->member.next, offsetof(type, member)), true);    \
         (item) = item##_next)
