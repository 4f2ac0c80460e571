package remote

import (
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/model"
)

// Limits holds what one service takes in a request. A zero field is no limit.
type Limits struct {
	RequestBytes int
	ImageBytes   int // of one image, in base64
	Images       int
}

// minOversizeRequest is the size of the smallest request that a service refuses for its
// bytes. Some answer 413 to too many tokens as well.
const minOversizeRequest = 1_000_000

// An attachment is an image or a PDF in a request.
type attachment struct {
	path    []int
	size    int
	isImage bool
	isNew   bool // no reply has followed it
}

// Check returns the failure of a request whose body has size bytes, or nil if it is
// within the limits. The failure is [model.BadMedia] if leaving out media would do,
// and its paths then name the media to leave out.
func (l Limits) Check(req *model.Request, size int) *model.Error {
	if l.Images == 0 && !over(size, l.RequestBytes) && !over(size, l.ImageBytes) {
		return nil
	}
	all := attachments(req)
	var large [][]int
	images := 0
	text := size
	for _, a := range all {
		text -= a.size
		if a.isImage {
			images++
		}
		if a.isImage && over(a.size, l.ImageBytes) {
			large = append(large, a.path)
		}
	}
	var failure *model.Error
	switch {
	case large != nil:
		failure = Failure(model.BadMedia, "the model service takes images of at most %d bytes in base64", l.ImageBytes)
		failure.Paths = large
	case over(text, l.RequestBytes):
		failure = Failure(model.Overflow, "the conversation is too large for the model service, which takes requests of at most %d bytes", l.RequestBytes)
	case over(size, l.RequestBytes):
		failure = Failure(model.BadMedia, "the request has %d bytes, which is more than the model service takes", size)
		failure.Paths = oldest(all, size, l.RequestBytes, func(a attachment) int { return a.size })
	case over(images, l.Images):
		failure = Failure(model.BadMedia, "the request has %d images, and the model service takes %d", images, l.Images)
		failure.Paths = oldest(all, images, l.Images, func(a attachment) int {
			if a.isImage {
				return 1
			}
			return 0
		})
	}
	return failure
}

// BlameMedia returns the failure for a request of size bytes that a service found
// too large, if media make up most of it. Otherwise it returns nil.
func BlameMedia(req *model.Request, size int) *model.Error {
	media := 0
	for _, a := range attachments(req) {
		media += a.size
	}
	if media == 0 || media < size/2 || size < minOversizeRequest {
		return nil
	}
	return Limits{RequestBytes: size - 1}.Check(req, size)
}

func over(n, limit int) bool { return limit > 0 && n > limit }

// oldest returns the oldest attachments to leave out so that total is within limit. Each such
// change invalidates the prompt cache, so it frees half of the limit at once. An attachment
// that the model has not yet seen is left out only if it must be.
func oldest(all []attachment, total, limit int, share func(attachment) int) (paths [][]int) {
	for _, a := range all {
		if total <= limit/2 || a.isNew && total <= limit {
			break
		}
		if share(a) > 0 {
			paths = append(paths, a.path)
			total -= share(a)
		}
	}
	return paths
}

func attachments(req *model.Request) (all []attachment) {
	add := func(block gjson.Result, path ...int) {
		if source := block.Get("source"); source.Get("type").Str == "base64" {
			isImage := block.Get("type").Str == string(model.Image)
			all = append(all, attachment{path: path, size: len(source.Get("data").Str), isImage: isImage, isNew: true})
		}
	}
	seen := 0
	for i, m := range req.Messages {
		if m.Role == model.Assistant {
			for ; seen < len(all); seen++ {
				all[seen].isNew = false
			}
			continue
		}
		for j, raw := range m.Content {
			block := gjson.ParseBytes(raw)
			add(block, i, j)
			for k, inner := range block.Get("content").Array() {
				add(inner, i, j, k)
			}
		}
	}
	return all
}
