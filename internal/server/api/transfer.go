package api

import (
	"mime"
	"net/http"
	"time"
)

// paced transfers a body of any length, by renewing the deadline at each read or write.
type paced struct {
	w http.ResponseWriter
	r *request
}

func (p paced) Write(data []byte) (int, error) {
	_ = http.NewResponseController(p.w).SetWriteDeadline(time.Now().Add(transferLimit)) // not every server has deadlines
	return p.w.Write(data)
}

func (p paced) Read(data []byte) (int, error) {
	if err := p.r.Context().Err(); err != nil {
		return 0, err
	}
	control := http.NewResponseController(p.w)
	_ = control.SetReadDeadline(time.Now().Add(transferLimit))
	defer func() { _ = control.SetReadDeadline(time.Time{}) }() // or it would end the work that follows the body
	return p.r.Body.Read(data)
}

// offerDownload keeps a browser from rendering what follows in the API's origin.
func offerDownload(w http.ResponseWriter, mediaType, filename string) {
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": filename}))
	w.Header().Set("Content-Security-Policy", "default-src 'none'; sandbox")
}

// abort breaks off a download, so that the client cannot mistake a part for the whole.
func (a *api) abort(w http.ResponseWriter, r *request, err error) {
	if r.Context().Err() == nil {
		a.Log.Error("a download failed", "request", w.Header().Get("Request-Id"), "route", r.Pattern, "error", err)
	}
	panic(http.ErrAbortHandler)
}
