#include "common/base/file.h"
#include "common/base/random.h"
#include "host/fleet/keys.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

static struct keys keys_in(const char *folder, struct credential *fleet)
{
    struct keys keys;
    setenv("HONE_HOME", test_path(folder), true);
    assert_ok(keys_open(&test_arena, &test_listener, &keys, &test_error) &&
              keys_load_fleet(&test_arena, &keys, fleet, &test_error));
    return keys;
}

static struct identity issue(const struct keys *keys, const char *name)
{
    struct credential credential;
    const char *text = keys_issue(&test_arena, keys, name, ROLE_BOARD, &test_error);
    assert_ok(text && credential_load(test_file("issued", text), &credential, &test_error));
    credential_free(&credential);
    return credential.identity;
}

TEST(a_revocation_hits_just_the_keys_of_its_name_that_came_before)
{
    static const char *const names[] = {"pi", "pi-2", "p"};
    enum { STEPS = 24 };
    struct credential fleet;
    struct keys keys = keys_in("epochs", &fleet);
    struct random random = {5};
    struct identity issued[STEPS];
    bool hit[STEPS] = {0};
    for (int step = 0, count = 0; step < STEPS; step++) {
        const char *name = names[random_below(&random, COUNT_OF(names))];
        bool revokes = random_below(&random, 3) == 0;
        if (revokes)
            assert_ok(keys_revoke(&test_arena, &keys, name, &test_listener, &test_error));
        else
            issued[count++] = issue(&keys, name);
        for (int i = 0; i < count; i++) {
            hit[i] |= revokes && text_equal(issued[i].name, name);
            assert_int_equal(is_revoked(keys.revocations, &issued[i]), hit[i]);
        }
    }
    credential_free(&fleet);
}

TEST(only_a_newer_list_from_the_fleet_is_adopted)
{
    struct credential fleet, stranger;
    struct keys keys = keys_in("lists", &fleet);
    struct revocations *kept = ARENA_NEW(&test_arena, struct revocations), *list = keys.revocations;
    keys_in("strangers", &stranger);
    assert_ok(revocations_add(list, &fleet, "first", &test_error));
    const char *older = arena_printf(&test_arena, "%s", list->text);
    assert_ok(revocations_add(list, &fleet, "second", &test_error));

    char *changed = arena_printf(&test_arena, "%s", list->text);
    *strstr(changed, "first") = 'F';
    assert_fails(revocations_adopt(kept, &fleet.fleet, bytes_of(changed), &test_error), "is not as this fleet's key");
    assert_fails(revocations_adopt(kept, &stranger.fleet, bytes_of(list->text), &test_error),
                 "is not as this fleet's key");
    assert_int_equal(kept->number, 0);

    struct text edited = {.arena = &test_arena};
    char *rest = arena_printf(&test_arena, "%s", list->text);
    for (const char *line; (line = text_split(&rest, '\n'));)
        text_add(&edited, "%s %s \r\n\r\n", edited.length ? "" : "\xEF\xBB\xBF", line);
    assert_ok(revocations_load(kept, &fleet.fleet, test_file("edited", edited.data), &test_error) &&
              revocations_adopt(kept, &fleet.fleet, bytes_of(older), &test_error));
    assert_int_equal(kept->number, 2);
    assert_string_equal(kept->text, list->text);
    credential_free(&fleet);
    credential_free(&stranger);
}

int run_revocation_tests(void)
{
    const struct CMUnitTest revocations[] = {UNIT_TEST(a_revocation_hits_just_the_keys_of_its_name_that_came_before),
                                             UNIT_TEST(only_a_newer_list_from_the_fleet_is_adopted)};
    return cmocka_run_group_tests(revocations, NULL, NULL);
}
