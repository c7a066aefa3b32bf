/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A set of intervals, as a treap in the order of their starts
 */

#include <stdbool.h>
#include <stddef.h>
#include <sys/param.h>

#include "intervals.h"

static bool precedes(const Interval *a, const Interval *b)
{
    return a->start != b->start ? a->start < b->start
                                : (uintptr_t)a < (uintptr_t)b;
}

/* A hash, so that the tree is balanced whatever the order of insertion */
static uint64_t priority(const Interval *it)
{
    uint64_t hash = (uintptr_t)it * 0x9e3779b97f4a7c15;

    return (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
}

static uintptr_t reach(const Interval *tree)
{
    return tree ? tree->reach : 0;
}

static void update(Interval *it)
{
    it->reach = MAX(it->end, MAX(reach(it->left), reach(it->right)));
}

static void split(Interval *tree, const Interval *at, Interval **left,
                  Interval **right)
{
    if (!tree) {
        *left = *right = NULL;
        return;
    }
    if (precedes(tree, at)) {
        *left = tree;
        split(tree->right, at, &tree->right, right);
    } else {
        *right = tree;
        split(tree->left, at, left, &tree->left);
    }
    update(tree);
}

static Interval *join(Interval *left, Interval *right)
{
    if (!left || !right) {
        return left ?: right;
    }
    if (priority(left) > priority(right)) {
        left->right = join(left->right, right);
        update(left);
        return left;
    }
    right->left = join(left, right->left);
    update(right);
    return right;
}

void intervals_add(Interval **set, Interval *it)
{
    Interval *top = *set;

    if (!top || priority(it) > priority(top)) {
        split(top, it, &it->left, &it->right);
        *set = it;
    } else {
        intervals_add(precedes(it, top) ? &top->left : &top->right, it);
    }
    update(*set);
}

void intervals_remove(Interval **set, Interval *it)
{
    Interval *top = *set;

    if (top == it) {
        *set = join(it->left, it->right);
    } else {
        intervals_remove(precedes(it, top) ? &top->left : &top->right, it);
        update(top);
    }
}

Interval *intervals_next(Interval *set, const Interval *last, uintptr_t start,
                         uintptr_t end)
{
    for (; reach(set) > start; set = set->right) {
        if (!last || precedes(last, set)) {
            Interval *found = intervals_next(set->left, last, start, end);

            if (found || set->start >= end) {
                return found;
            }
            if (set->end > start) {
                return set;
            }
        }
    }
    return NULL;
}
