/* A harness that commits the fault named by its input. The audit runs it as it runs the real
 * harnesses, and fails if a tool stays silent. The volatile objects keep compilers from seeing the
 * faults, and so from removing them. */
#include <limits.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *(*volatile allocate)(size_t) = malloc;
static void (*volatile release)(void *) = free;
static void *volatile kept;
static volatile int number;

static void use_after_free(void) {
    int *block = allocate(sizeof *block);
    release(block);
    number = *block;
}

/* Many blocks, since a stale copy of one pointer may linger in a register. */
static void leak(void) {
    for (int i = 0; i < 100; i++) {
        kept = allocate(8);
    }
    kept = NULL;
}

static void still_reachable(void) { kept = allocate(8); }

static void uninitialised(void) {
    int *block = allocate(sizeof *block);
    if (*block == 7) {
        puts("seven");
    }
    release(block);
}

static void signed_overflow(void) {
    number = INT_MAX;
    number = number + 1;
}

static void float_cast(void) {
    volatile double huge = 1e30;
    number = (int)huge;
}

static void *increment(void *unused) {
    number = number + 1;
    return unused;
}

static void race(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, increment, NULL) == 0) {
        increment(NULL);
        pthread_join(thread, NULL);
    }
}

static void oracle(void) {
    fputs("ORACLE: the canary sang\n", stderr);
    abort();
}

static const struct {
    const char *name;
    void (*commit)(void);
} faults[] = {
    {"use-after-free", use_after_free},
    {"leak", leak},
    {"still-reachable", still_reachable},
    {"uninitialised", uninitialised},
    {"signed-overflow", signed_overflow},
    {"float-cast", float_cast},
    {"race", race},
    {"oracle", oracle},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    for (size_t i = 0; i < sizeof faults / sizeof faults[0]; i++) {
        if (size == strlen(faults[i].name) && memcmp(data, faults[i].name, size) == 0) {
            faults[i].commit();
        }
    }
    /* Seen only if the input's buffer has the input's size. */
    if (size == strlen("over-read") && memcmp(data, "over-read", size) == 0) {
        number = data[size];
    }
    return 0;
}
