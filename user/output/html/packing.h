/*
 * Data goes into a page deflated and in Base64. That makes it small, and leaves no byte of anyone's
 * names where an HTML parser could see it.
 */
#ifndef OUTPUT_HTML_PACKING_H
#define OUTPUT_HTML_PACKING_H

#include <stdio.h>

/* Defines `name` as the text of a page that `assemble` has made. */
#define PACKING_TEMPLATE(name, file)                                                               \
	extern const char(name)[];                                                                 \
	__asm__(".pushsection .rodata\n" #name ": .incbin \"" TEMPLATES "/" file "\"\n"            \
		".byte 0\n"                                                                        \
		".popsection")

/*
 * Prints the template, and in its gap whatever `print` makes of `data`. Both return nonzero only
 * when memory runs out; write errors are left on `page`.
 */
int packing_print_page(const char *template, int (*print)(const void *data, FILE *stream),
		       const void *data, FILE *page);

#endif
