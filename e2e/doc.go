// Package e2e tests the wakeful binary from outside, through the official SDK.
//
// A test starts a server of its own or, if it only calls the API, gets a workspace
// on a shared one. The model service is the strict stand-in.
//
// Besides its own assertions, a test fails if a response or a stream
// frame departs from the OpenAPI file, if the stand-in refuses a request, or if
// the binary reports a race or a panic. The files named rig_* hold the helpers.
package e2e
