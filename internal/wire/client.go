package wire

// ClientHeader names the client that sends a request. It tells apart the sessions
// of people who share a key, and grants nothing.
const ClientHeader = "Wakeful-Client"

// TransferPrefix begins the names of outputs that only carry an operator's files out of a
// sandbox. They are not the agent's work, and the agent is not told of them.
const TransferPrefix = ".wakeful-"
