#include <stdio.h>

#include "daemon/base/log.h"
#include "tests/unit/helpers/unit.h"

KC_TEST(users_text_cannot_forge_a_line)
{
    KC_CLEANUP(kc_closep) int saved = dup(STDERR_FILENO);
    assert_non_null(freopen("log", "w", stderr));
    setenv("JOURNAL_STREAM", "1:2", 1);
    kc_log(LOG_WARNING, "%s", "a\n<0>\033[2J%n é");
    fflush(stderr);
    dup2(saved, STDERR_FILENO);
    KC_CLEANUP(kc_buffer_deinit) struct kc_buffer log = kc_read_file("log");
    assert_string_equal(log.data, "<4>a\\x0a<0>\\x1b[2J%n é\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        KC_IN_FOLDER(users_text_cannot_forge_a_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
