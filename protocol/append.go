package protocol

import "runtime"

// piece is how much is copied before other goroutines get a turn.
const piece = 1 << 20

// Append is append for bytes that may be many. Nothing can interrupt a copy, and one of
// 64 MB into fresh memory can stop the process for long enough to cause an election.
func Append[S ~string | ~[]byte](dst []byte, src S) []byte {
	if len(dst)+len(src) <= piece {
		return append(dst, src...)
	}
	return appendInPieces(dst, src)
}

func appendInPieces[S ~string | ~[]byte](dst []byte, src S) []byte {
	if need := len(dst) + len(src); need > cap(dst) {
		dst = appendInPieces(make([]byte, 0, need+max(len(dst)/4, piece/16)), dst)
	}
	for ; len(src) > piece; src = src[piece:] {
		dst = append(dst, src[:piece]...)
		runtime.Gosched()
	}
	return append(dst, src...)
}
