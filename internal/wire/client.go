package wire

// ClientHeader names the client that sends a request. It tells apart the sessions
// of people who share a key, and grants nothing.
const ClientHeader = "Wakeful-Client"

// TransferPrefix begins the names of outputs that only carry an operator's bytes out
// of a sandbox. They are no work of the agent's, which is not told of them.
const TransferPrefix = ".wakeful-"
