#include "common/base/progress.h"

#include <stdio.h>
#include <sys/ioctl.h>

#include "common/base/buffer.h"
#include "common/base/clock.h"

#define BAR_COLUMNS 24
#define DEFAULT_COLUMNS 80
#define ERASE_TO_END "\033[K"

static bool is_shown(void)
{
    const char *terminal = getenv("TERM");
    return isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
}

void kc_progress_draw(const struct kc_progress *progress)
{
    if (!is_shown() || progress->total == 0)
        return;
    char bar[BAR_COLUMNS + 1] = "";
    memset(bar, '-', BAR_COLUMNS);
    memset(bar, '#', BAR_COLUMNS * progress->done / progress->total);
    unsigned seconds = (unsigned)((kc_now_ms() - progress->started_ms) / KC_SECOND_MS);

    KC_BUFFER(line);
    kc_buffer_printf(&line, "[%s] %zu/%zu", bar, progress->done, progress->total);
    if (progress->failed)
        kc_buffer_printf(&line, ", %zu failed", progress->failed);
    kc_buffer_printf(&line, "  %u:%02u  %s", seconds / 60, seconds % 60, progress->activity);

    /* A line that wraps cannot be drawn over. */
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    size_t size = KC_MIN(line.size, (window.ws_col ? window.ws_col : DEFAULT_COLUMNS) - 1U);
    while (size > 0 && (line.data[size] & 0xc0) == 0x80)
        size--;
    for (size_t i = 0; i < size; i++)
        if ((unsigned char)line.data[i] < ' ')
            line.data[i] = '?';
    fprintf(stderr, "\r%.*s" ERASE_TO_END, (int)size, kc_buffer_text(&line));
}

void kc_progress_erase(void)
{
    if (is_shown())
        fputs("\r" ERASE_TO_END, stderr);
}
