package recordbatch

import (
	"hash/crc32"
)

// computeChecksum returns the CRC-32C of data.
func computeChecksum(data []byte) uint32 {
	return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) // the table is built only once
}

// shiftChecksum takes the XOR of the checksums of two prefixes that have the same length.
// It returns that XOR after the same suffixLength bytes are appended to both, whatever those bytes are.
//
// A CRC is a remainder of polynomials over GF(2), so each byte multiplies the difference by x^8.
func shiftChecksum(difference uint32, suffixLength int) uint32 {
	factor := uint32(1) << (31 - 8) // x^8; the highest bit is the coefficient of x^0
	for ; suffixLength > 0; suffixLength >>= 1 {
		if suffixLength&1 == 1 {
			difference = multiplyPolynomials(difference, factor)
		}
		factor = multiplyPolynomials(factor, factor)
	}
	return difference
}

// multiplyPolynomials returns x times y, modulo the Castagnoli polynomial.
func multiplyPolynomials(x, y uint32) (product uint32) {
	for ; x != 0; x <<= 1 {
		product ^= y & -(x >> 31)
		y = y>>1 ^ crc32.Castagnoli&-(y&1)
	}
	return product
}
