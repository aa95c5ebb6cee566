//go:build !portable

#include "go_asm.h"
#include "textflag.h"

// HITS sets a byte of out for each of the 32 places from at on that holds the pair.
#define HITS(at, out) \
	VPOR     (SI)(at*1), Y2, out \
	VPOR     (DI)(at*1), Y3, Y4  \
	VPCMPEQB Y0, out, out        \
	VPCMPEQB Y1, Y4, Y4          \
	VPAND    Y4, out, out

// STEP sets to to 32 places after from, or to the last block if that comes first.
#define STEP(from, to) \
	LEAQ    32(from), to \
	CMPQ    to, CX       \
	CMOVQGT CX, to

// FOUND returns the first hit in the block at at, if it has one.
#define FOUND(at, hits) \
	MOVQ      at, AX   \
	VPMOVMSKB hits, DX \
	TESTL     DX, DX   \
	JNZ       found

// Each round looks at four blocks, which overlap at the end. Most lines then take
// one round whatever their length, so the loop's branch is rarely mispredicted.
//
// func findPairAVX2(s *byte, places int, p *pair) int
TEXT ·findPairAVX2(SB), NOSPLIT, $0-32
	MOVQ         s+0(FP), SI
	MOVQ         places+8(FP), CX
	MOVQ         p+16(FP), BX
	MOVQ         SI, DI
	ADDQ         pair_offset1(BX), SI
	ADDQ         pair_offset2(BX), DI
	VPBROADCASTB pair_byte1(BX), Y0
	VPBROADCASTB pair_byte2(BX), Y1
	VPBROADCASTB pair_loose1(BX), Y2
	VPBROADCASTB pair_loose2(BX), Y3
	SUBQ         $32, CX              // the last block
	XORL         R8, R8

round:
	STEP(R8, R9)
	STEP(R9, R10)
	STEP(R10, R11)
	HITS(R8, Y5)
	HITS(R9, Y6)
	HITS(R10, Y7)
	HITS(R11, Y8)
	VPOR   Y5, Y6, Y9
	VPOR   Y7, Y8, Y10
	VPOR   Y9, Y10, Y9
	VPTEST Y9, Y9
	JNZ    locate
	STEP(R11, R8)
	CMPQ   R11, CX
	JLT    round
	VZEROUPPER
	MOVQ   $-1, ret+24(FP)
	RET

locate:
	FOUND(R8, Y5)
	FOUND(R9, Y6)
	FOUND(R10, Y7)
	FOUND(R11, Y8)

found:
	BSFL DX, DX
	ADDQ DX, AX
	VZEROUPPER
	MOVQ AX, ret+24(FP)
	RET
