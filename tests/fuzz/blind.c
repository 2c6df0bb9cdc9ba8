/* Feeds fuzz_pipeline.c short random recipes. With no coverage to follow and no sanitizer, it tries
 * ten times as many as libFuzzer does, and most faults need only one or two unlucky damages. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/fuzz/harness.h"

enum {
    SHORTEST_RECIPE = 7,
    LONGEST_RECIPE = 14,
    HANG_SECONDS = 20,
};

static char last_words[64];

static void name_the_seed(int number) {
    (void)!write(STDERR_FILENO, last_words, strlen(last_words));
    _exit(128 + number);
}

static void try_seed(uint64_t seed) {
    uint8_t recipe[LONGEST_RECIPE];
    uint64_t random = hash_mix(1, seed);
    for (size_t i = 0; i < LONGEST_RECIPE; i++) {
        random = hash_mix(random, i);
        recipe[i] = (uint8_t)(random >> 32);
    }
    (void)snprintf(last_words, sizeof last_words, "Seed %" PRIu64 " failed.\n", seed);
    alarm(HANG_SECONDS);
    LLVMFuzzerTestOneInput(recipe, SHORTEST_RECIPE + seed % (LONGEST_RECIPE - SHORTEST_RECIPE + 1));
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s FIRST_SEED COUNT\n", argv[0]);
        return 2;
    }
    static const int fatal[] = {SIGABRT, SIGALRM, SIGBUS, SIGFPE, SIGSEGV};
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) {
        (void)signal(fatal[i], name_the_seed);
    }
    uint64_t first = strtoull(argv[1], NULL, 10);
    uint64_t count = strtoull(argv[2], NULL, 10);
    for (uint64_t i = 0; i < count; i++) {
        try_seed(first + i);
    }
    printf("%" PRIu64 " damaged programs from seed %" PRIu64 ": no finding.\n", count, first);
    return 0;
}
