#define _GNU_SOURCE
#include <dlfcn.h>

// library_path returns the name that this library was loaded under.
__attribute__((visibility("hidden"))) const char *library_path(void) {
	Dl_info info;
	return dladdr((void *)library_path, &info) ? info.dli_fname : "";
}
