/* Names are other people's bytes. These make them safe to show. */
#ifndef OUTPUT_TEXT_H
#define OUTPUT_TEXT_H

#include <stdarg.h>

/* All take NULL as empty, and return an allocated string, or NULL if memory runs out. */

/* Valid UTF-8: any other byte becomes \xNN. */
char *text_as_utf8(const char *text);
/* The same, also for control characters and those that hide or reorder text. */
char *text_as_printable(const char *text);
char *text_format_printable(const char *format, va_list arguments)
	__attribute__((format(printf, 1, 0)));

#endif
