//go:build linux

package e2e

// A rank is the least that a key must be.
type rank int

const (
	readOnly rank = iota
	member
	admin
	operator
)

// A row is a request that a route serves. In its path and body, each $name
// stands for one of a workspace's objects; see [tenant.recipe].
type row struct {
	needs      rank
	path, body string

	paged   bool   // it is a list, with more than one page of one
	keys    bool   // it manages keys: the operator may anywhere, and no reply is stored
	secret  bool   // its reply holds one, and so is not stored
	archive bool   // its body is a session's export
	refusal string // what even the owner is told, since no such request can succeed

	form string // its body is a form, with a SKILL.md in this field
}

// withoutLease returns the row of one of a wake's routes. The tests of remote harnesses try them with a lease.
func withoutLease(route, body string) row {
	return row{needs: admin, path: "/wakeful/v1/sessions/$session/wakes/none/" + route, body: body, refusal: "no Wakeful-Lease header"}
}

// routeTable must have a row for each route of the server.
var routeTable = map[string]row{
	"POST /v1/agents":              {needs: member, path: "/v1/agents", body: `{"name":"a","model":"scripted"}`},
	"GET /v1/agents":               {path: "/v1/agents?include_archived=true", paged: true},
	"GET /v1/agents/{id}":          {path: "/v1/agents/$agent?version=1"},
	"POST /v1/agents/{id}":         {needs: member, path: "/v1/agents/$agent", body: `{"name":"changed"}`},
	"POST /v1/agents/{id}/archive": {needs: member, path: "/v1/agents/$agent/archive"},
	"GET /v1/agents/{id}/versions": {path: "/v1/agents/$agent/versions", paged: true},

	"POST /v1/environments":              {needs: member, path: "/v1/environments", body: `{"name":"e"}`},
	"GET /v1/environments":               {path: "/v1/environments", paged: true},
	"GET /v1/environments/{id}":          {path: "/v1/environments/$environment"},
	"POST /v1/environments/{id}":         {needs: member, path: "/v1/environments/$environment", body: `{"name":"changed"}`},
	"DELETE /v1/environments/{id}":       {needs: member, path: "/v1/environments/$unused"},
	"POST /v1/environments/{id}/archive": {needs: member, path: "/v1/environments/$environment/archive"},

	"POST /v1/sessions": {needs: member, path: "/v1/sessions", body: `{"agent":"$agent","environment_id":"$environment","vault_ids":["$vault"],
		"resources":[{"type":"github_repository","url":"https://git.example/team/one","authorization_token":"a-new-token"},
			{"type":"file","file_id":"$file"},{"type":"memory_store","memory_store_id":"$store"}]}`},
	"GET /v1/sessions":               {path: "/v1/sessions", paged: true},
	"GET /v1/sessions/{id}":          {path: "/v1/sessions/$session"},
	"POST /v1/sessions/{id}":         {needs: member, path: "/v1/sessions/$session", body: `{"title":"changed"}`},
	"DELETE /v1/sessions/{id}":       {needs: member, path: "/v1/sessions/$session"},
	"POST /v1/sessions/{id}/archive": {needs: member, path: "/v1/sessions/$session/archive"},

	"POST /v1/sessions/{id}/events":       {needs: member, path: "/v1/sessions/$session/events", body: encode(batch(message("hello")))},
	"GET /v1/sessions/{id}/events":        {path: "/v1/sessions/$session/events", paged: true},
	"GET /v1/sessions/{id}/events/stream": {path: "/v1/sessions/$session/events/stream"},

	"POST /v1/sessions/{id}/resources":              {needs: member, path: "/v1/sessions/$session/resources", body: `{"type":"file","file_id":"$file"}`},
	"GET /v1/sessions/{id}/resources":               {path: "/v1/sessions/$session/resources", paged: true},
	"GET /v1/sessions/{id}/resources/{resource}":    {path: "/v1/sessions/$session/resources/$resource"},
	"POST /v1/sessions/{id}/resources/{resource}":   {needs: member, path: "/v1/sessions/$session/resources/$resource", body: `{"authorization_token":"a-rotated-token"}`},
	"DELETE /v1/sessions/{id}/resources/{resource}": {needs: member, path: "/v1/sessions/$session/resources/$resource", refusal: "a repository stays"},

	"GET /v1/sessions/{id}/threads":                   {path: "/v1/sessions/$session/threads"},
	"GET /v1/sessions/{id}/threads/{thread}":          {path: "/v1/sessions/$session/threads/$thread"},
	"GET /v1/sessions/{id}/threads/{thread}/events":   {path: "/v1/sessions/$session/threads/$thread/events", paged: true},
	"GET /v1/sessions/{id}/threads/{thread}/stream":   {path: "/v1/sessions/$session/threads/$thread/stream"},
	"POST /v1/sessions/{id}/threads/{thread}/archive": {needs: member, path: "/v1/sessions/$session/threads/$thread/archive", refusal: "the primary one"},

	"POST /wakeful/v1/sessions/{id}/hands": {needs: member, path: "/wakeful/v1/sessions/$session/hands",
		body: `{"name":"lent","from_session_id":"$lender","from_hand":"main"}`},
	"GET /wakeful/v1/sessions/{id}/hands":           {path: "/wakeful/v1/sessions/$session/hands"},
	"DELETE /wakeful/v1/sessions/{id}/hands/{name}": {needs: member, path: "/wakeful/v1/sessions/$session/hands/main", refusal: "stays"},
	"POST /wakeful/v1/sessions/{id}/hands/{name}/execute": {needs: member, path: "/wakeful/v1/sessions/$lender/hands/main/execute",
		body: `{"name":"bash","input":{"command":"true"}}`},
	"GET /wakeful/v1/sessions/{id}/executions": {path: "/wakeful/v1/sessions/$session/executions"},

	"GET /v1/environments/{id}/work":                   {path: "/v1/environments/$hosted/work", paged: true},
	"GET /v1/environments/{id}/work/poll":              {needs: member, path: "/v1/environments/$hosted/work/poll"},
	"GET /v1/environments/{id}/work/stats":             {path: "/v1/environments/$hosted/work/stats"},
	"GET /v1/environments/{id}/work/{work}":            {path: "/v1/environments/$hosted/work/$work"},
	"POST /v1/environments/{id}/work/{work}":           {needs: member, path: "/v1/environments/$hosted/work/$work", body: `{"metadata":{"a":"b"}}`},
	"POST /v1/environments/{id}/work/{work}/ack":       {needs: member, path: "/v1/environments/$hosted/work/$work/ack"},
	"POST /v1/environments/{id}/work/{work}/heartbeat": {needs: member, path: "/v1/environments/$hosted/work/$work/heartbeat", refusal: "acknowledge it first"},
	"POST /v1/environments/{id}/work/{work}/stop":      {needs: member, path: "/v1/environments/$hosted/work/$work/stop"},

	"POST /wakeful/v1/sessions/{id}/hands/{name}/previews":    {needs: member, path: "/wakeful/v1/sessions/$session/hands/main/previews", body: `{"port":3000}`, secret: true},
	"GET /wakeful/v1/sessions/{id}/previews":                  {path: "/wakeful/v1/sessions/$session/previews"},
	"DELETE /wakeful/v1/sessions/{id}/previews/{preview}":     {needs: member, path: "/wakeful/v1/sessions/$session/previews/$preview"},
	"GET /wakeful/v1/sessions/{id}/hands/{name}/ports/{port}": {needs: member, path: "/wakeful/v1/sessions/$session/hands/main/ports/3000", refusal: "is a WebSocket"},

	"GET /wakeful/v1/sessions/{id}/hands/{name}/terminal":        {needs: member, path: "/wakeful/v1/sessions/$lender/hands/main/terminal", refusal: "is a WebSocket"},
	"GET /wakeful/v1/sessions/{id}/terminals":                    {needs: member, path: "/wakeful/v1/sessions/$lender/terminals"},
	"GET /wakeful/v1/sessions/{id}/terminals/{terminal}/content": {needs: member, path: "/wakeful/v1/sessions/$lender/terminals/none/content", refusal: "is not a terminal"},
	"GET /wakeful/v1/sessions/{id}/hands/{name}/files":           {needs: member, path: "/wakeful/v1/sessions/$lender/hands/main/files"},
	"GET /wakeful/v1/sessions/{id}/hands/{name}/files/content":   {needs: member, path: "/wakeful/v1/sessions/$lender/hands/main/files/content", refusal: "is a folder"},
	"GET /wakeful/v1/sessions/{id}/hands/{name}/files/export":    {needs: member, path: "/wakeful/v1/sessions/$lender/hands/main/files/export"},
	"PUT /wakeful/v1/sessions/{id}/hands/{name}/files":           {needs: member, path: "/wakeful/v1/sessions/$lender/hands/main/files", refusal: "cut short"},

	"GET /wakeful/v1/waiting":                {path: "/wakeful/v1/waiting"},
	"GET /wakeful/v1/own_sessions":           {path: "/wakeful/v1/own_sessions"},
	"GET /wakeful/v1/sandboxes":              {path: "/wakeful/v1/sandboxes"},
	"GET /wakeful/v1/sessions/{id}/timeline": {path: "/wakeful/v1/sessions/$session/timeline"},

	"GET /wakeful/v1/sessions/{id}/egress": {path: "/wakeful/v1/sessions/$session/egress", paged: true},

	"GET /wakeful/v1/openapi.yaml": {path: "/wakeful/v1/openapi.yaml"},

	"GET /wakeful/v1/sessions/{id}/events":  {path: "/wakeful/v1/sessions/$session/events"},
	"GET /wakeful/v1/sessions/{id}/context": {needs: member, path: "/wakeful/v1/sessions/$session/context"},
	"POST /wakeful/v1/sessions/{id}/wake":   {needs: member, path: "/wakeful/v1/sessions/$session/wake"},

	"POST /wakeful/v1/sessions/{id}/fork":  {needs: member, path: "/wakeful/v1/sessions/$session/fork", body: `{"environment_id":"$environment"}`},
	"GET /wakeful/v1/sessions/{id}/export": {needs: member, path: "/wakeful/v1/sessions/$session/export"},
	"POST /wakeful/v1/sessions/import":     {needs: member, path: "/wakeful/v1/sessions/import?environment_id=$environment&vault_ids=$vault", archive: true},

	"POST /wakeful/v1/harnesses/{name}/claim": {needs: admin, path: "/wakeful/v1/harnesses/Loop/claim", refusal: "a remote harness's name"},

	"POST /wakeful/v1/sessions/{id}/wakes/{wake}/heartbeat":                 withoutLease("heartbeat", ""),
	"POST /wakeful/v1/sessions/{id}/wakes/{wake}/release":                   withoutLease("release", ""),
	"GET /wakeful/v1/sessions/{id}/wakes/{wake}/effects":                    withoutLease("effects", ""),
	"GET /wakeful/v1/sessions/{id}/wakes/{wake}/memos":                      withoutLease("memos", ""),
	"POST /wakeful/v1/sessions/{id}/wakes/{wake}/events":                    withoutLease("events", `{"events":[{"type":"agent.thinking"}]}`),
	"POST /wakeful/v1/sessions/{id}/wakes/{wake}/calls":                     withoutLease("calls", `{"name":"bash","input":{}}`),
	"POST /wakeful/v1/sessions/{id}/wakes/{wake}/end":                       withoutLease("end", ""),
	"POST /wakeful/v1/sessions/{id}/wakes/{wake}/model/v1/messages":         withoutLease("model/v1/messages", ""),
	"POST /wakeful/v1/sessions/{id}/wakes/{wake}/model/v1/responses":        withoutLease("model/v1/responses", ""),
	"POST /wakeful/v1/sessions/{id}/wakes/{wake}/model/v1/chat/completions": withoutLease("model/v1/chat/completions", ""),

	"POST /v1/vaults":              {needs: member, path: "/v1/vaults", body: `{"display_name":"v"}`},
	"GET /v1/vaults":               {path: "/v1/vaults", paged: true},
	"GET /v1/vaults/{id}":          {path: "/v1/vaults/$vault"},
	"POST /v1/vaults/{id}":         {needs: member, path: "/v1/vaults/$vault", body: `{"display_name":"changed"}`},
	"DELETE /v1/vaults/{id}":       {needs: member, path: "/v1/vaults/$vault"},
	"POST /v1/vaults/{id}/archive": {needs: member, path: "/v1/vaults/$vault/archive"},

	"POST /v1/vaults/{id}/credentials": {needs: member, path: "/v1/vaults/$vault/credentials",
		body: `{"auth":{"type":"static_bearer","mcp_server_url":"https://mcp.example","token":"a-new-token"}}`},
	"GET /v1/vaults/{id}/credentials":              {path: "/v1/vaults/$vault/credentials", paged: true},
	"GET /v1/vaults/{id}/credentials/{credential}": {path: "/v1/vaults/$vault/credentials/$credential"},
	"POST /v1/vaults/{id}/credentials/{credential}": {needs: member, path: "/v1/vaults/$vault/credentials/$credential",
		body: `{"auth":{"type":"mcp_oauth","access_token":"a-rotated-token"}}`},
	"DELETE /v1/vaults/{id}/credentials/{credential}":                  {needs: member, path: "/v1/vaults/$vault/credentials/$credential"},
	"POST /v1/vaults/{id}/credentials/{credential}/archive":            {needs: member, path: "/v1/vaults/$vault/credentials/$credential/archive"},
	"POST /v1/vaults/{id}/credentials/{credential}/mcp_oauth_validate": {needs: member, path: "/v1/vaults/$vault/credentials/$credential/mcp_oauth_validate"},

	"POST /v1/files":             {needs: member, path: "/v1/files", form: "file"},
	"GET /v1/files":              {path: "/v1/files", paged: true},
	"GET /v1/files/{id}":         {path: "/v1/files/$file"},
	"DELETE /v1/files/{id}":      {needs: member, path: "/v1/files/$file"},
	"GET /v1/files/{id}/content": {path: "/v1/files/$file/content"},

	"POST /v1/skills":                                {needs: member, path: "/v1/skills", form: "files"},
	"GET /v1/skills":                                 {path: "/v1/skills", paged: true},
	"GET /v1/skills/{id}":                            {path: "/v1/skills/$skill"},
	"DELETE /v1/skills/{id}":                         {needs: member, path: "/v1/skills/$skill"},
	"POST /v1/skills/{id}/versions":                  {needs: member, path: "/v1/skills/$skill/versions", form: "files"},
	"GET /v1/skills/{id}/versions":                   {path: "/v1/skills/$skill/versions", paged: true},
	"GET /v1/skills/{id}/versions/{version}":         {path: "/v1/skills/$skill/versions/$version"},
	"DELETE /v1/skills/{id}/versions/{version}":      {needs: member, path: "/v1/skills/$skill/versions/$version"},
	"GET /v1/skills/{id}/versions/{version}/content": {path: "/v1/skills/$skill/versions/$version/content"},
	"POST /wakeful/v1/skills":                        {needs: operator, path: "/wakeful/v1/skills", form: "files"},
	"DELETE /wakeful/v1/skills/{id}":                 {needs: operator, path: "/wakeful/v1/skills/tables"},

	"POST /v1/memory_stores":                                       {needs: member, path: "/v1/memory_stores", body: `{"name":"m"}`},
	"GET /v1/memory_stores":                                        {path: "/v1/memory_stores", paged: true},
	"GET /v1/memory_stores/{id}":                                   {path: "/v1/memory_stores/$store"},
	"POST /v1/memory_stores/{id}":                                  {needs: member, path: "/v1/memory_stores/$store", body: `{"name":"changed"}`},
	"DELETE /v1/memory_stores/{id}":                                {needs: member, path: "/v1/memory_stores/$store"},
	"POST /v1/memory_stores/{id}/archive":                          {needs: member, path: "/v1/memory_stores/$store/archive"},
	"POST /v1/memory_stores/{id}/memories":                         {needs: member, path: "/v1/memory_stores/$store/memories", body: `{"path":"/new","content":""}`},
	"GET /v1/memory_stores/{id}/memories":                          {path: "/v1/memory_stores/$store/memories", paged: true},
	"GET /v1/memory_stores/{id}/memories/{memory}":                 {path: "/v1/memory_stores/$store/memories/$memory"},
	"POST /v1/memory_stores/{id}/memories/{memory}":                {needs: member, path: "/v1/memory_stores/$store/memories/$memory", body: `{"content":"changed"}`},
	"DELETE /v1/memory_stores/{id}/memories/{memory}":              {needs: member, path: "/v1/memory_stores/$store/memories/$memory"},
	"GET /v1/memory_stores/{id}/memory_versions":                   {path: "/v1/memory_stores/$store/memory_versions", paged: true},
	"GET /v1/memory_stores/{id}/memory_versions/{version}":         {path: "/v1/memory_stores/$store/memory_versions/$change"},
	"POST /v1/memory_stores/{id}/memory_versions/{version}/redact": {needs: member, path: "/v1/memory_stores/$store/memory_versions/$change/redact", refusal: "holds now"},

	"POST /v1/deployments": {needs: member, path: "/v1/deployments", body: `{"name":"d","agent":"$agent","environment_id":"$environment","vault_ids":["$vault"],
		"resources":[{"type":"memory_store","memory_store_id":"$store"}],
		"initial_events":[{"type":"user.define_outcome","description":"d","rubric":{"type":"file","file_id":"$file"}}]}`},
	"GET /v1/deployments":               {path: "/v1/deployments", paged: true},
	"GET /v1/deployments/{id}":          {path: "/v1/deployments/$deployment"},
	"POST /v1/deployments/{id}":         {needs: member, path: "/v1/deployments/$deployment", body: `{"environment_id":"$environment"}`},
	"POST /v1/deployments/{id}/archive": {needs: member, path: "/v1/deployments/$deployment/archive"},
	"POST /v1/deployments/{id}/pause":   {needs: member, path: "/v1/deployments/$deployment/pause"},
	"POST /v1/deployments/{id}/unpause": {needs: member, path: "/v1/deployments/$deployment/unpause"},
	"POST /v1/deployments/{id}/run":     {needs: member, path: "/v1/deployments/$deployment/run"},
	"GET /v1/deployment_runs":           {path: "/v1/deployment_runs", paged: true},
	"GET /v1/deployment_runs/{id}":      {path: "/v1/deployment_runs/$run"},

	"POST /v1/dreams": {needs: member, path: "/v1/dreams",
		body: `{"model":"scripted","inputs":[{"type":"memory_store","memory_store_id":"$store"},{"type":"sessions","session_ids":["$lender"]}]}`},
	"GET /v1/dreams":               {path: "/v1/dreams", paged: true},
	"GET /v1/dreams/{id}":          {path: "/v1/dreams/$dream"},
	"POST /v1/dreams/{id}/cancel":  {needs: member, path: "/v1/dreams/$dream/cancel"},
	"POST /v1/dreams/{id}/archive": {needs: member, path: "/v1/dreams/$dream/archive"},

	"POST /v1/organizations/webhooks":        {needs: admin, secret: true, path: "/v1/organizations/webhooks", body: `{"url":"https://hooks.example","enabled_events":["agent.deleted"]}`},
	"GET /v1/organizations/webhooks":         {needs: admin, path: "/v1/organizations/webhooks"},
	"GET /v1/organizations/webhooks/{id}":    {needs: admin, path: "/v1/organizations/webhooks/$webhook"},
	"POST /v1/organizations/webhooks/{id}":   {needs: admin, path: "/v1/organizations/webhooks/$webhook", body: `{"name":"changed"}`},
	"DELETE /v1/organizations/webhooks/{id}": {needs: admin, path: "/v1/organizations/webhooks/$webhook"},
	"POST /v1/organizations/webhooks/{id}/regenerate_signing_secret": {needs: admin, secret: true,
		path: "/v1/organizations/webhooks/$webhook/regenerate_signing_secret"},
	"GET /wakeful/v1/webhooks/{id}/deliveries":                    {needs: admin, path: "/wakeful/v1/webhooks/$webhook/deliveries", paged: true},
	"POST /wakeful/v1/webhooks/{id}/deliveries/{delivery}/resend": {needs: admin, path: "/wakeful/v1/webhooks/$webhook/deliveries/$delivery/resend"},

	"GET /v1/models":         {path: "/v1/models"},
	"GET /v1/models/{id...}": {path: "/v1/models/scripted"},

	"POST /wakeful/v1/keys":             {needs: admin, keys: true, path: "/wakeful/v1/keys", body: `{"workspace":"$workspace"}`},
	"GET /wakeful/v1/keys":              {needs: admin, keys: true, path: "/wakeful/v1/keys", paged: true},
	"GET /wakeful/v1/keys/{id}":         {needs: admin, keys: true, path: "/wakeful/v1/keys/$key"},
	"POST /wakeful/v1/keys/{id}/revoke": {needs: admin, keys: true, path: "/wakeful/v1/keys/$key/revoke"},
	"POST /wakeful/v1/resume":           {needs: operator, keys: true, path: "/wakeful/v1/resume"},
	"GET /wakeful/v1/workspaces":        {needs: operator, keys: true, path: "/wakeful/v1/workspaces"},

	"GET /wakeful/v1/storage":                  {path: "/wakeful/v1/storage"},
	"POST /wakeful/v1/workspaces/{id}/storage": {needs: operator, keys: true, path: "/wakeful/v1/workspaces/default/storage", body: `{"quota_bytes":null}`},
}
