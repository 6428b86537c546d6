//go:build linux

// Package csrc is the C that runs inside a job, and its bridge into Go. Go
// compiles the rules while a communicator is created and is idle otherwise:
// everything per call, at exit or after a fork is C.
package csrc

/*
#cgo CFLAGS: -std=gnu11 -I${SRCDIR}/../include
#cgo LDFLAGS: -pthread
#cgo LDFLAGS: -Wl,--wrap=sigaction -Wl,--wrap=pthread_create -Wl,--wrap=mmap -Wl,--wrap=malloc -Wl,--wrap=abort
#cgo sanitize CFLAGS: -fsanitize=address,undefined
#cgo sanitize LDFLAGS: -fsanitize=address,undefined
#include <stdlib.h>
#include "go_runtime.h"
#include "guards.h"
#include "policy.h"
*/
import "C"

import (
	"fmt"
	"strings"
	"unsafe"

	"github.com/nccltune/nccltune/internal/policy"
	"github.com/nccltune/nccltune/plugin"
)

func init() {
	C.block_all_signals() // Go unblocked some on its main thread
	C.restore_file_limit()
}

// The two halves must agree on the layout of the table, or this does not compile.
var (
	_ [C.sizeof_struct_choice]byte   = [unsafe.Sizeof(policy.Choice{})]byte{}
	_ [C.sizeof_struct_shortcut]byte = [unsafe.Sizeof(policy.Shortcut{})]byte{}
)

//export preparePolicy
func preparePolicy(out *C.struct_policy) {
	C.block_all_signals() // Go unblocked some on the way in
	defer func() {
		if r := recover(); r != nil {
			out.warnings = C.CString(fmt.Sprint("internal error: ", r))
		}
	}()
	fill(out, plugin.Prepare(policy.Settings{
		ConfigFile: C.GoString(out.settings.config_file),
		Digest:     C.GoString(out.settings.digest),
		Baseline:   C.GoString(out.settings.baseline),
		Strict:     bool(out.settings.strict),
		Recording:  bool(out.settings.recording),
		Nodes:      uint64(out.settings.nodes),
		Ranks:      uint64(out.settings.ranks),
		Getenv:     getenv,
	}))
}

// getenv asks the C library: Go is started with none of the job's variables.
func getenv(name string) string {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	return C.GoString(C.getenv(cName))
}

func fill(out *C.struct_policy, p policy.Policy) {
	out.table.buckets = (*C.uint32_t)(toC(p.Table.Buckets))
	out.table.ends = (*C.uint64_t)(toC(p.Table.Ends))
	out.table.shortcuts = (*C.struct_shortcut)(toC(p.Table.Shortcuts))
	out.table.first = (*C.struct_choice)(toC(p.Table.First))
	out.table.later = (*C.struct_choice)(toC(p.Table.Later))
	for collective, octaves := range p.Table.Octaves {
		for i, o := range octaves {
			out.table.octaves[collective][i] = C.struct_octave{
				base:  C.uint32_t(o.Base),
				shift: C.uint8_t(o.Shift),
				steps: C.uint8_t(o.Steps),
			}
		}
	}
	if len(p.Warnings) > 0 {
		out.warnings = C.CString(strings.Join(p.Warnings, "\n"))
	}
	if p.Refusal != "" {
		out.refusal = C.CString(p.Refusal)
	}
	out.digest = C.CString(p.Digest)
	out.greeting = C.CString(p.Greeting)
}

func toC[T uint32 | uint64 | policy.Choice | policy.Shortcut](items []T) unsafe.Pointer {
	return C.CBytes(unsafe.Slice((*byte)(unsafe.Pointer(&items[0])), uintptr(len(items))*unsafe.Sizeof(items[0])))
}
