package wire

// ClientHeader names the client that sends a request. It tells apart the sessions
// of people who share a key, and grants nothing.
const ClientHeader = "Wakeful-Client"
