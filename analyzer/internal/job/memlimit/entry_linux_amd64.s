#include "textflag.h"

DATA name<>+0(SB)/11, $"GOMEMLIMIT="
GLOBL name<>(SB), RODATA, $11

// The stack holds argc, the arguments, a nil, and the environment.
TEXT _nccltune_entry(SB), NOSPLIT|NOFRAME, $0
	MOVQ 0(SP), AX
	LEAQ 16(SP)(AX*8), BX
	LEAQ name<>(SB), SI

variable:
	MOVQ  (BX), DI
	ADDQ  $8, BX
	TESTQ DI, DI
	JZ    done
	XORL  CX, CX

letter:
	MOVB (DI)(CX*1), AX
	CMPB AX, (SI)(CX*1)
	JNE  variable
	INCQ CX
	CMPQ CX, $11
	JNE  letter
	MOVB $'_', (DI)
	JMP  variable

done:
	JMP _rt0_amd64_linux(SB)
