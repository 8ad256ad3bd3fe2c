package tail

import "container/list"

// openFileCache limits the number of open files, by closing the least recently used.
type openFileCache struct {
	maxCount int
	files    list.List // of *file, least recently used first
	// decompressing is the one compressed file that is being fetched. Reopening it would decompress it again.
	decompressing *file
}

// open sets f.content. It may return errChanged or errReplaced.
func (c *openFileCache) open(f *file) error {
	if f.content != nil {
		c.files.MoveToBack(f.cacheElement)
		return nil
	}
	c.evict(c.maxCount - 1)
	opened, err := openContent(f.location, f.state.id)
	if err != nil {
		return err
	}
	if f.birthTime != 0 && opened.birthTime != 0 && opened.birthTime != f.birthTime { // the inode was reused
		opened.close()
		return errReplaced
	}
	c.add(f, opened)
	return nil
}

// add takes ownership of opened, which has the content of the closed file f.
func (c *openFileCache) add(f *file, opened *content) {
	c.evict(c.maxCount - 1)
	f.content = opened
	f.cacheElement = c.files.PushBack(f)
}

func (c *openFileCache) close(f *file) {
	if f.content == nil {
		return
	}
	f.content.close()
	c.files.Remove(f.cacheElement)
	f.content = nil
	f.cacheElement = nil
	if c.decompressing == f {
		c.decompressing = nil
	}
}

// trim must follow each use of open or add, which exceed maxCount by one if no file can be closed.
func (c *openFileCache) trim() { c.evict(c.maxCount) }

// evict closes files until at most maxCount are open, except those whose uncommitted lines would be lost.
func (c *openFileCache) evict(maxCount int) {
	for element := c.files.Front(); element != nil && c.files.Len() > maxCount; {
		f := element.Value.(*file)
		element = element.Next()
		if f != c.decompressing && (f.isComplete() || !f.isDetached && !f.content.isUnlinked()) {
			c.close(f)
		}
	}
}
