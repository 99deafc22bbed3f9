package plugin

import (
	"fmt"
	"slices"
	"testing"
)

func TestOnlyPagesThatTheFileCanRestoreAreUnmapped(t *testing.T) {
	smaps := ""
	for i, m := range []struct {
		mode, file         string
		anonymous, swapped int
	}{
		{"r-xp", "/kerf-plugin", 0, 0}, {"r--p", "/kerf-plugin", 0, 0},
		{"r--p", "/kerf-plugin", 4, 0}, {"r--p", "/kerf-plugin", 0, 4}, {"rw-p", "/kerf-plugin", 0, 0}, {"r-xp", "/libc.so.6", 0, 0}, {"r--p", "", 0, 0},
	} {
		smaps += fmt.Sprintf("%08x-%08x %s 00000000 fe:00 7    %s\nRss:  8 kB\nAnonymous:  %d kB\nSwap:  %d kB\nVmFlags: rd mr\n",
			(i+1)<<16, (i+2)<<16, m.mode, m.file, m.anonymous, m.swapped)
	}
	if got := pristineMappings(smaps, "/kerf-plugin"); !slices.Equal(got, []mapping{{0x10000, 0x20000}, {0x20000, 0x30000}}) {
		t.Errorf("got %x", got)
	}
}
