/* What the sanitizers should not report. oshcc links this into a program that uses one.
 *
 * Weak definitions would lose to those of clang's runtime. So these are strong, and oshcc tells the
 * linker to take the first definition of a name, which is the program's own if it has one. */

/* Neither library is instrumented: ThreadSanitizer sees their memcpy, but not their locks. */
const char *__tsan_default_suppressions(void) {
    return "called_from_lib:libsymheap.so\n"
           "called_from_lib:libfabric.so\n"
           /* libfabric's destructor ends in a jump to an unlock, so the loader seems to call it. */
           "mutex:ld-linux\n";
}

/* Some providers lose a few hundred bytes for each connection. */
const char *__lsan_default_suppressions(void) { return "leak:libfabric.so\n"; }

const char *__lsan_default_options(void) { return "print_suppressions=0"; }
