package instcache

// keyHash is the hash from which pmdaCache takes keyed ids: Bob Jenkins's
// public-domain lookup2, with the bytes of the key read as signed.
// Saved ids depend on it, so it can never change.
func keyHash(key string, seed uint32) uint32 {
	const goldenRatio = 0x9e3779b9
	a, b, c := uint32(goldenRatio), uint32(goldenRatio), seed
	rest := key
	for ; len(rest) >= 12; rest = rest[12:] {
		a, b, c = mix(a+signedWord(rest, 0), b+signedWord(rest, 4), c+signedWord(rest, 8))
	}
	// The low byte of c's last word is left to the length.
	_, _, c = mix(a+signedWord(rest, 0), b+signedWord(rest, 4), c+signedWord(rest, 8)<<8+uint32(len(key)))
	return c
}

// signedWord sums up to four bytes from s[at], low byte first, each sign-extended.
func signedWord(s string, at int) (word uint32) {
	for i := at; i < min(at+4, len(s)); i++ {
		word += uint32(int8(s[i])) << (8 * (i - at))
	}
	return word
}

func mix(a, b, c uint32) (_, _, _ uint32) {
	for _, shift := range [3][3]uint8{{13, 8, 13}, {12, 16, 5}, {3, 10, 15}} {
		a = (a - b - c) ^ c>>shift[0]
		b = (b - c - a) ^ a<<shift[1]
		c = (c - a - b) ^ b>>shift[2]
	}
	return a, b, c
}
