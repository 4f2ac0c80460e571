package api

// accessRoutes are the routes by which a person uses a sandbox's terminal and files.
func (a *api) accessRoutes() map[string]handler {
	routes := map[string]handler{
		"GET /wakeful/v1/sessions/{id}/hands/{name}/terminal":        a.openTerminal,
		"GET /wakeful/v1/sessions/{id}/terminals":                    read(listTerminals),
		"GET /wakeful/v1/sessions/{id}/terminals/{terminal}/content": a.downloadTerminal,

		"GET /wakeful/v1/sessions/{id}/hands/{name}/files":         a.listSandboxFolder,
		"GET /wakeful/v1/sessions/{id}/hands/{name}/files/content": a.downloadSandboxFile,
		"GET /wakeful/v1/sessions/{id}/hands/{name}/files/export":  a.copyFromSandbox,
		"PUT /wakeful/v1/sessions/{id}/hands/{name}/files":         a.copyToSandbox,
	}
	for pattern, h := range routes {
		routes[pattern] = forCommandKeys(h)
	}
	return routes
}
