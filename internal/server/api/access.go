package api

func (a *api) accessRoutes() map[string]handler { return nil }
