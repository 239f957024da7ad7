/* Writes a context's message.
 *
 * A host function's messages have the form of Python's str.format. And snprintf is out of reach on
 * Windows, where each C library's header turns it into a call of its own.
 */
#include <string.h>

#include "api.h"

/* What does not fit is left out. */
typedef struct Message {
    char *next;
    char *last;
} Message;

static void add_character(Message *message, char character) {
    if (message->next < message->last) *message->next++ = character;
}

static void add_digits(Message *message, uint64_t number) {
    if (number >= 10) add_digits(message, number / 10);
    add_character(message, '0' + number % 10);
}

static void add_number(Message *message, int64_t number) {
    if (number < 0) add_character(message, '-');
    add_digits(message, number < 0 ? -(uint64_t)number : (uint64_t)number);
}

/* If the form begins with the mark, this passes over it. */
static bool skip_mark(const char **form, const char *mark) {
    if (strncmp(*form, mark, strlen(mark))) return false;
    *form += strlen(mark);
    return true;
}

/* Returns the status. In the form, "{text}" stands for the text and "{}" for the next number. */
int refuse(Context *context, int status, const char *form, const char *text,
           const int64_t *numbers) {
    Message message = {context->message, context->message + MESSAGE_BYTES - 1};
    while (*form) {
        if (skip_mark(&form, "{{")) {
            add_character(&message, '{');
        } else if (skip_mark(&form, "}}")) {
            add_character(&message, '}');
        } else if (skip_mark(&form, "{}")) {
            add_number(&message, *numbers++);
        } else if (text && skip_mark(&form, "{text}")) {
            for (const char *next = text; *next; next++) add_character(&message, *next);
        } else {
            add_character(&message, *form++);
        }
    }
    *message.next = '\0';
    return status;
}
