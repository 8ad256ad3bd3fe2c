package tail

import (
	"errors"
	"hash/fnv"
	"io"
	"slices"
)

const (
	sampleSize = 1024
	// sampleSpacing is the factor by which the distances of successive samples from the end may grow.
	sampleSpacing = 16
)

// sample is the 64-bit FNV-1a hash of the sampleSize bytes before End, or of all bytes before it if there are fewer.
type sample struct {
	End  int64  `json:"end"`
	Hash uint64 `json:"hash,string"`
}

// fingerprint identifies content by samples in ascending order. The first covers its beginning, and the last its end.
// Those between, which are denser near the end, identify a copy that lacks the latest bytes. It is immutable.
type fingerprint []sample

// readSample returns errChanged if source ends before end.
func readSample(source io.ReaderAt, end int64) (sample, error) {
	data := make([]byte, min(end, sampleSize))
	if err := readFull(source, data, end-int64(len(data))); err != nil {
		return sample{}, err
	}
	hash := fnv.New64a()
	hash.Write(data)
	return sample{End: end, Hash: hash.Sum64()}, nil
}

func (p fingerprint) size() int64 {
	if len(p) == 0 {
		return 0
	}
	return p[len(p)-1].End
}

// extend returns the fingerprint of the first size bytes of source, given that p is that of a prefix.
func (p fingerprint) extend(source io.ReaderAt, size int64) (fingerprint, error) {
	if size == p.size() {
		return p, nil
	}
	extended := slices.Clone(p)
	if p.size() < sampleSize {
		head, err := readSample(source, min(size, sampleSize))
		if err != nil {
			return nil, err
		}
		extended = fingerprint{head}
	}
	if size <= sampleSize {
		return extended, nil
	}
	last, err := readSample(source, size)
	if err != nil {
		return nil, err
	}
	extended = append(extended, last)
	for index := len(extended) - 2; index > 0; index-- {
		if size-extended[index-1].End <= sampleSpacing*(size-extended[index+1].End) {
			extended = slices.Delete(extended, index, index+1)
		}
	}
	return extended, nil
}

// verify returns errReplaced unless source has the first and the last sample.
func (p fingerprint) verify(source io.ReaderAt) error {
	ends := p
	if len(p) > 2 {
		ends = fingerprint{p[0], p[len(p)-1]}
	}
	matchedSize, err := ends.matchPrefix(source)
	if err == nil && matchedSize < p.size() {
		return errReplaced
	}
	return err
}

// matchPrefix returns the end of the last sample that source is long enough for, or 0 if one of those differs.
func (p fingerprint) matchPrefix(source io.ReaderAt) (matchedSize int64, _ error) {
	for _, expected := range p {
		actual, err := readSample(source, expected.End)
		if errors.Is(err, errChanged) {
			break
		}
		if err != nil || actual != expected {
			return 0, err
		}
		matchedSize = expected.End
	}
	return matchedSize, nil
}
