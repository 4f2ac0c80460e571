// Devserver is what the tests of previews and forwarded ports run inside a sandbox. It serves
// HTTP on port 3000, and on port 3001 sends back all that it was sent, once that has ended.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"strconv"

	"github.com/coder/websocket"
)

func main() {
	heard, err := os.OpenFile("heard", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	check(err)
	http.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		request, _ := httputil.DumpRequest(r, true)
		heard.Write(request)
		w.Write(request)
	})
	http.Handle("/files/", http.StripPrefix("/files", http.FileServer(http.Dir("."))))
	http.HandleFunc("/headers", func(w http.ResponseWriter, r *http.Request) {
		for name, values := range r.URL.Query() {
			w.Header()[name] = values
		}
	})
	http.HandleFunc("/socket", func(w http.ResponseWriter, r *http.Request) {
		ws, err := websocket.Accept(w, r, nil) // which compares Origin with Host
		if err == nil {
			conn := websocket.NetConn(r.Context(), ws, websocket.MessageText)
			io.Copy(conn, conn)
		}
	})
	http.HandleFunc("/zeros", func(w http.ResponseWriter, r *http.Request) {
		block := make([]byte, 1<<20)
		for left, _ := strconv.Atoi(r.FormValue("mib")); left > 0; left-- {
			if _, err := w.Write(block); err != nil {
				os.WriteFile("abandoned", nil, 0o644)
				return
			}
		}
	})

	web, err := net.Listen("tcp", "127.0.0.1:3000")
	check(err)
	echo, err := net.Listen("tcp", "127.0.0.1:3001")
	check(err)
	fmt.Println("listening")
	go http.Serve(web, nil)
	for {
		conn, err := echo.Accept()
		check(err)
		go func() {
			defer conn.Close()
			sent, _ := io.ReadAll(conn)
			conn.Write(sent)
			if string(sent) == "reset" {
				conn.(*net.TCPConn).SetLinger(0)
			}
		}()
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
