package libnvml

// #cgo LDFLAGS: -Wl,--wrap=sigaction -Wl,--wrap=_cgo_wait_runtime_init_done
import "C"

// kerfMeetThread is the empty call of signals.c.
//
//export kerfMeetThread
func kerfMeetThread() {}
