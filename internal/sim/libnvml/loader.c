#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stddef.h>

// library_path returns the name that this library was loaded under.
__attribute__((visibility("hidden"))) const char *library_path(void) {
	Dl_info info;
	return dladdr((void *)library_path, &info) ? info.dli_fname : "";
}

extern int __sigaction(int, const struct sigaction *, struct sigaction *);

// A Go program preempts its goroutines with SIGURG. This library's own Go
// runtime would take that signal over and pass none on, and a busy loop in the
// program would then stall its garbage collector for good. Being hidden, this
// definition applies to the library alone, and leaves SIGURG to the program.
__attribute__((visibility("hidden"))) int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
	return __sigaction(number, number == SIGURG ? NULL : action, old);
}
