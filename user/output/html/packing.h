/*
 * Data goes into a page deflated and in Base64. That makes it small, and leaves no byte of anyone's
 * names where an HTML parser could see it.
 */
#ifndef OUTPUT_HTML_PACKING_H
#define OUTPUT_HTML_PACKING_H

#include <stdio.h>

/*
 * A stream that packs what it is given into `page`, which stays open. It, and closing it, fail only
 * when memory runs out; write errors are left on `page`.
 */
FILE *packing_open(FILE *page);

#endif
