package modelapi

import (
	"cmp"
	"slices"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
)

var requestFaults = []model.ErrorKind{model.Overflow, model.StaleThinking, model.BadMedia, model.BadContent, model.Rejected}

// Programs recognise the failures that they can recover from by these words and codes.
var (
	messagesWording = map[model.ErrorKind]string{
		model.Overflow:      "prompt is too long: ",
		model.StaleThinking: "Invalid `signature` in `thinking` block: ",
	}
	openAIWording = map[model.ErrorKind]string{
		model.Overflow: "The input exceeds the context window (context_length_exceeded): ",
	}
	openAICodes = map[model.ErrorKind]string{
		model.Overflow:      "context_length_exceeded",
		model.StaleThinking: "invalid_encrypted_content",
		model.Billing:       "insufficient_quota",
	}
)

// outages replaces a service's own words, which the session's error events hold. OpenCode retries
// any failure that mentions an overload, a rate limit or a status such as 500.
var outages = map[model.ErrorKind]string{
	model.Unavailable: "The model service gave no reply.",
	model.Overloaded:  "The model service is too busy.",
	model.RateLimited: "The model account is being throttled.",
}

// Failure returns the response for a request that has failed for good, or was not valid.
//
// The server has already retried, so the status is one that the dialect's clients do not retry.
// That is 400, with two exceptions. Claude Code answers a 400 that it does not recognise with a dozen
// variations of its request, so Messages has 424 for a failure that is not the request's fault. And
// Codex looks for an overflow only within a stream, so a Responses stream reports one after a 200.
func (s Shape) Failure(failure *model.Error) Response {
	if outage, ok := outages[failure.Kind]; ok {
		failure = &model.Error{Kind: failure.Kind, Message: outage + " The session's error events have the cause."}
	}
	var body object
	var events eventStream
	switch s.Dialect {
	case Responses:
		body = object{"error": openAIError(failure)}
		events.body = failedResponseEvents(failure)
	case Chat:
		body = object{"error": openAIError(failure)}
		events.sendData(wire.JSON(body))
	default:
		detail := object{"type": "invalid_request_error", "message": messagesWording[failure.Kind] + failure.Message}
		body = object{"type": "error", "error": detail, "request_id": nil}
		if !slices.Contains(requestFaults, failure.Kind) {
			// OpenCode takes a stream that begins with an error for a 500, which it retries.
			events.send("message_start", object{"message": answer{id: "failed"}.messageStart()})
		}
		events.send("error", body)
	}
	response := jsonResponse(statusBadRequest, body)
	switch {
	case s.Dialect == Messages && !slices.Contains(requestFaults, failure.Kind):
		response.Status = statusFailedDependency
	case s.Dialect == Responses && s.Stream && failure.Kind == model.Overflow:
		response = streamResponse(events.body)
	}
	response.StreamError = events.body
	return response
}

func openAIError(failure *model.Error) object {
	detail := object{"type": "invalid_request_error", "message": openAIWording[failure.Kind] + failure.Message, "param": nil, "code": nil}
	if code, ok := openAICodes[failure.Kind]; ok {
		detail["code"] = code
	}
	return detail
}

// failedResponseEvents reports a failure twice: the SDKs raise the first event, and Codex reads the second.
func failedResponseEvents(failure *model.Error) []byte {
	detail := openAIError(failure)
	detail["code"] = cmp.Or(openAICodes[failure.Kind], "invalid_prompt") // Codex retries a code that it does not know
	response := answer{id: "failed"}.emptyResponse("failed")
	response["error"] = detail

	events := eventStream{numbered: true}
	events.send("error", object{"error": detail, "code": detail["code"], "message": detail["message"], "param": nil})
	events.send("response.failed", object{"response": response})
	return events.body
}
