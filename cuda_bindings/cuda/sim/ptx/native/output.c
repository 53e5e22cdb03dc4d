/* The functions that a driver supplies to kernels: printf and assert. */
#include "runtime.h"

enum { MAX_FIELD_WIDTH = 4096, MAX_PRINTF_ARGUMENTS = 32 };

static char byte_at(WHERE, u64 address) { return *tenon_access(b, t, site, address, 1, 1, SPACE_GENERIC); }

void flush_output(Worker *worker) {
    fclose(worker->output);
    fwrite(worker->output_text, 1, worker->output_size, stdout);
    fflush(stdout);
    free(worker->output_text);
    worker->output = NULL;
}

typedef struct { Block *b; u32 t, site, count; u64 format, arguments; } Printer;

static char peek(Printer *p) { return byte_at(p->b, p->t, p->site, p->format); }

static u64 next_argument(Printer *p, u32 size) {
    u64 value = 0, address = (p->arguments + size - 1) & -(u64)size;
    memcpy(&value, tenon_access(p->b, p->t, p->site, address, size, size, SPACE_GENERIC), size);
    p->arguments = address + size;
    p->count++;
    return value;
}

static int field_number(Printer *p) {
    int number = 0;
    if (peek(p) == '*') p->format++, number = next_argument(p, 4);
    else
        for (char c; (c = peek(p)) >= '0' && c <= '9'; p->format++)
            number = MIN(10 * number + c - '0', MAX_FIELD_WIDTH);
    return MAX(-MAX_FIELD_WIDTH, MIN(number, MAX_FIELD_WIDTH));
}

static int is_among(char c, const char *set) { return c && strchr(set, c); }

/* Prints one conversion. The host's printf only ever sees a specification that was built here. */
static int convert(Printer *p, FILE *out) {
    char specification[16] = "%", *end = specification + 1, c;
    for (; is_among(c = peek(p), "-+ #0"); p->format++)
        if (!strchr(specification, c)) *end++ = c;
    int width = field_number(p), precision = -1, wide = 0, halves = 0;
    if (peek(p) == '.') p->format++, precision = field_number(p);
    for (; is_among(c = peek(p), "hlzjt"); p->format++) c == 'h' ? halves++ : wide++;
    if (!is_among(c, "diouxXcpsfFeEgGaA")) return 0;
    p->format++;
    sprintf(end, "*.*%s%c", is_among(c, "diouxX") ? "ll" : "", c);
    if (c == 's') {
        u64 text = next_argument(p, 8);
        int length = 0;
        while (text && length != precision && byte_at(p->b, p->t, p->site, text + length)) length++;
        fprintf(out, specification, width, text ? length : -1, text ? (const char *)text : "(null)");
    } else if (c == 'c') {
        fprintf(out, specification, width, -1, (int)next_argument(p, 4));
    } else if (c == 'p') {
        fprintf(out, specification, width, -1, (void *)next_argument(p, 8));
    } else if (is_among(c, "diouxX")) {
        u32 unused = wide ? 0 : halves > 1 ? 56 : halves ? 48 : 32;
        u64 top = next_argument(p, wide ? 8 : 4) << unused;
        fprintf(out, specification, width, precision, is_among(c, "di") ? (u64)((s64)top >> unused) : top >> unused);
    } else {
        f64 value = as_f64(next_argument(p, 8));
        fprintf(out, specification, width, precision, value != value ? NAN : value);
    }
    return 1;
}

u32 tenon_printf(WHERE, u64 format, u64 arguments) {
    Worker *worker = b->schedule->worker;
    if (!format) return -1;
    if (!worker->output && !(worker->output = open_memstream(&worker->output_text, &worker->output_size)))
        out_of_memory(worker);
    Printer p = {b, t, site, 0, format, arguments};
    for (char c; (c = peek(&p));) {
        u64 after = ++p.format;
        if (c == '%' && peek(&p) == '%') after++;
        else if (c == '%' && p.count < MAX_PRINTF_ARGUMENTS && convert(&p, worker->output)) continue;
        p.format = after;
        fputc(c, worker->output);
    }
    if (ftell(worker->output) > 1 << 16) flush_output(worker);
    return p.count;
}

void tenon_assert(WHERE, u64 message, u64 file, u32 line, u64 function) {
    Fault fault = {.kind = "assert", .line = line};
    u64 texts[] = {message, file, function};
    for (int i = 0; i < 3; i++)
        for (u32 at = 0; texts[i] && at < sizeof fault.text[i] - 1; at++)
            if (!(fault.text[i][at] = byte_at(b, t, site, texts[i] + at))) break;
    raise_fault(b, t, site, &fault);
}
