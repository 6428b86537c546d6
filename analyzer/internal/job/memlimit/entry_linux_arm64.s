#include "textflag.h"

DATA name<>+0(SB)/11, $"GOMEMLIMIT="
GLOBL name<>(SB), RODATA, $11

// The stack holds argc, the arguments, a nil, and the environment.
TEXT _nccltune_entry(SB), NOSPLIT|NOFRAME, $0
	MOVD 0(RSP), R9
	ADD  $16, RSP, R10
	ADD  R9<<3, R10, R10
	MOVD $name<>(SB), R11

variable:
	MOVD.P 8(R10), R12
	CBZ    R12, done
	MOVD   $0, R13

letter:
	MOVBU (R12)(R13), R14
	MOVBU (R11)(R13), R15
	CMP   R14, R15
	BNE   variable
	ADD   $1, R13
	CMP   $11, R13
	BNE   letter
	MOVD  $'_', R14
	MOVB  R14, (R12)
	B     variable

done:
	JMP _rt0_arm64_linux(SB)
