// A Go program that loads this library has two Go runtimes, and each expects to
// be the only one handling signals. These wrappers, which the linker applies to
// the library alone, keep its runtime out of the program's way.

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

#include "_cgo_export.h"

#define PRIVATE __attribute__((visibility("hidden")))

int __real_sigaction(int, const struct sigaction *, struct sigaction *);

// The program preempts its goroutines with SIGURG. The library would take that
// signal and pass none on, and a busy loop in the program would then stall its
// garbage collector for good.
PRIVATE int __wrap_sigaction(int number, const struct sigaction *action, struct sigaction *old) {
	return __real_sigaction(number, number == SIGURG ? NULL : action, old);
}

size_t __real__cgo_wait_runtime_init_done(void);

// cgo calls this on the way into every exported function.
//
// The library notes a thread's signal mask at its first call, and restores that
// mask when the thread exits. By then the program has blocked all signals and
// freed the thread's signal stack, so one that got through would crash it.
// Hence each thread's first call is an empty one, made with all signals blocked.
PRIVATE size_t __wrap__cgo_wait_runtime_init_done(void) {
	static __thread bool known;
	if (!known) {
		known = true;
		sigset_t all, usual;
		sigfillset(&all);
		pthread_sigmask(SIG_SETMASK, &all, &usual);
		kerfMeetThread();
		pthread_sigmask(SIG_SETMASK, &usual, NULL);
	}
	return __real__cgo_wait_runtime_init_done();
}
