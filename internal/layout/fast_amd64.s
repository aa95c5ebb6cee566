//go:build !portable

#include "go_asm.h"
#include "textflag.h"

// SUM adds the CX bytes at SI, a multiple of 4, to the CRC in AX. The function must also hold SUM_REST,
// out of the way, since a branch that is taken costs as much as a step of the CRC.
#define SUM \
	SUBQ   $32, CX    \
	JB     rest       \
by32:                 \
	CRC32Q 0(SI), AX  \
	CRC32Q 8(SI), AX  \
	CRC32Q 16(SI), AX \
	CRC32Q 24(SI), AX \
	ADDQ   $32, SI    \
	SUBQ   $32, CX    \
	JAE    by32       \
	TESTQ  $28, CX    \
	JNZ    rest       \
summed:

#define SUM_REST \
rest:                 \
	TESTQ  $16, CX    \
	JZ     rest8      \
	CRC32Q 0(SI), AX  \
	CRC32Q 8(SI), AX  \
	ADDQ   $16, SI    \
rest8:                \
	TESTQ  $8, CX     \
	JZ     rest4      \
	CRC32Q (SI), AX   \
	ADDQ   $8, SI     \
rest4:                \
	TESTQ  $4, CX     \
	JZ     summed     \
	CRC32L (SI), AX   \
	JMP    summed

// func sumShort(seed uint32, b []byte) uint32
TEXT ·sumShort(SB), NOSPLIT, $0-36
	MOVL seed+0(FP), AX
	MOVQ b_base+8(FP), SI
	MOVQ b_len+16(FP), CX
	NOTL AX
	SUM
	NOTL AX
	MOVL AX, ret+32(FP)
	RET
	SUM_REST

// SIZE prepares GIVE for messages of DX bytes, the first with index R10 and at DI, that lie the given number of bytes apart.
// Y0 gets the first half of a Message, and Y5 what to add to that for the next one.
#define SIZE(step) \
	VMOVQ       R10, X0         \
	VPINSRQ     $1, DI, X0, X0  \
	VMOVQ       DX, X1          \
	VPUNPCKLQDQ X1, X1, X1      \
	VINSERTI128 $1, X1, Y0, Y0  \
	VPINSRQ     $1, step, X6, X5

// GIVE fills the Message at R13 from what SIZE and STAMP have prepared, and steps to the next.
// Stores are what limits a read, so it makes few. Go also copies a Message 16 bytes
// at a time, and such a load stalls unless one store wrote all of them.
#define GIVE \
	VMOVDQU Y0, 0(R13)          \
	VMOVDQU Y2, 32(R13)         \
	VPADDQ  Y5, Y0, Y0          \
	ADDQ    $Message__size, R13 \
	INCQ    R10

// STAMP puts the second half of a Message in Y2: the epoch, and the milliseconds and nanoseconds of the time R9, which is not negative.
// It divides by a million by multiplying, and uses AX and SI.
#define STAMP \
	MOVQ        DX, SI                  \
	MOVQ        $0x431bde82d7b634db, AX \
	MULQ        R9                      \
	SHRQ        $18, DX                 \
	VMOVQ       Run_Epoch(R8), X2       \
	VPINSRQ     $1, DX, X2, X2          \
	IMULQ       $-1000000, DX           \
	ADDQ        R9, DX                  \
	VMOVQ       DX, X1                  \
	VINSERTI128 $1, X1, Y2, Y2          \
	MOVQ        SI, DX

// func takeShort(r *Run, at *Place, msgs []Message) int
// It changes r and at only at the end, so a fault leaves them as they were.
TEXT ·takeShort(SB), NOSPLIT, $0-48
	MOVL $1, AX
	VMOVQ AX, X6
	MOVQ r+0(FP), R8
	MOVQ at+8(FP), AX
	MOVQ msgs_base+16(FP), R13
	MOVQ msgs_len+24(FP), R14
	MOVQ Run_Next(R8), R10
	MOVQ Place_Time(AX), R9
	MOVQ Place_Index(AX), CX
	SUBQ R10, CX
	JHI  batch

	ADDQ R10, R14 // the index to stop at
	MOVQ Place_Offset(AX), R11
	MOVQ (Run_Mem+8)(R8), BX
	SUBQ $const_FrameHeaderSize, BX // the last offset at which a header fits
	MOVQ Run_Mem(R8), DI
	LEAQ const_FrameHeaderSize(DI)(R11*1), DI // the body
	MOVQ Run_Header(R8), R15
	MOVL Header_Salt(R15), R15
	NOTL R15
	STAMP
	CMPQ R11, BX
	JGT  done
	MOVL -20(DI), AX
	LEAL -const_messageWord(AX), CX

resize:
	CMPL CX, $const_shortLimit
	JAE  framesDone
	MOVL CX, DX // the length, and in R12 with its padding
	LEAQ 3(DX), R12
	ANDQ $~3, R12
	LEAQ const_FrameHeaderSize(R12), SI
	SIZE(SI)
	JMP  sized

frame:
	PREFETCHT0 8192(DI) // never for a group of one, whose reader may be right behind the appender
	MOVL       -20(DI), AX // before the rest: x86 keeps loads in their order
	LEAL       -const_messageWord(AX), CX // the length, if it is a message
	CMPL       CX, DX // if it is the last one's, the next frame need not wait for this load
	JNE        resize

sized:
	XORL       R11, AX
	LEAQ       (R11)(R12*1), SI
	CMPQ       SI, BX
	JGT        framesDone
	XORL       R15, AX
	CRC32L     -12(DI), AX
	CRC32Q     -8(DI), AX
	MOVQ       DI, SI
	MOVQ       R12, CX
	SUM
	NOTL       AX
	CMPL       AX, -16(DI)
	JNE        framesDone
	CMPL       R10, -12(DI)
	JNE        framesDone
	CMPQ       R9, -8(DI)
	JNE        restamp

stamped:
	GIVE
	LEAQ const_FrameHeaderSize(R11)(R12*1), R11
	LEAQ const_FrameHeaderSize(DI)(R12*1), DI
	CMPQ R11, BX
	JGT  framesDone
	CMPQ R10, R14
	JNE  frame

framesDone:
	CMPQ R10, Run_Next(R8)
	JEQ  done
	MOVQ at+8(FP), AX
	MOVQ R11, Place_Offset(AX)
	MOVQ R10, Place_Index(AX)
	MOVQ R9, Place_Time(AX)
	JMP  done

restamp:
	MOVQ -8(DI), R9
	STAMP
	JMP  stamped
	SUM_REST

batch:
	CMPQ    CX, R14
	CMOVQCS CX, R14
	ADDQ    R10, R14
	STAMP
	MOVQ    Run_Batch(R8), SI
	MOVQ    (Run_Batch+8)(R8), BX
	MOVQ    $-1, DX // the length of the last message

message:
	CMPQ BX, $4
	JLT  batchDone
	MOVL (SI), AX
	CMPQ AX, DX // if it is the last one's, the next message need not wait for this load
	JNE  otherLength

measured:
	CMPQ       CX, BX
	JGT        batchDone
	ADDQ       CX, SI
	SUBQ       CX, BX
	GIVE
	CMPQ       R10, R14
	JNE        message
	JMP        batchDone

otherLength:
	MOVL AX, DX
	LEAQ 4(DX), CX
	LEAQ 4(SI), DI
	SIZE(CX)
	JMP  measured

batchDone:
	MOVQ SI, Run_Batch(R8)
	MOVQ BX, (Run_Batch+8)(R8)
	MOVQ BX, (Run_Batch+16)(R8)

done:
	VZEROUPPER
	MOVQ R10, AX
	SUBQ Run_Next(R8), AX
	MOVQ R10, Run_Next(R8)
	MOVQ AX, ret+40(FP)
	RET

