/* Compiles FILE to standard output, with options given as NAME VALUE after it. */
#include <dealias.h>
#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <unistd.h>

int main(int count, char **arguments) {
    int input = count > 1 ? open(arguments[1], O_RDONLY) : -1;
    dealias_compiler *compiler = dealias_compiler_create();
    dealias_job *job = dealias_job_create(compiler, (size_t)1 << 30);
    if (input < 0 || !job || !setlocale(LC_ALL, "")) {
        return 2;
    }
    for (int i = 2; i + 1 < count; i += 2) {
        dealias_set_option(job, arguments[i], arguments[i + 1]);
    }
    dealias_set_input_file(job, input);
    dealias_compile(job);
    bool done = dealias_write_file(job, STDOUT_FILENO);
    if (!done) {
        const struct dealias_failure *failure = dealias_error(job);
        (void)fprintf(stderr, "%s: %s [%s]\n", failure->source, failure->detail, failure->code);
    }
    dealias_job_destroy(job);
    dealias_compiler_destroy(compiler);
    close(input);
    return !done;
}
