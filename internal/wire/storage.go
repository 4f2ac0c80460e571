package wire

// Storage is how much a tenant stores, and its quota.
type Storage struct {
	Type         string `json:"type"`
	Workspace    string `json:"workspace"`
	UsedBytes    int64  `json:"used_bytes"`
	QuotaBytes   int64  `json:"quota_bytes"`
	DefaultQuota bool   `json:"default_quota"` // the tenant has no quota of its own
}

// Bytes is a size. Unlike a request's other numbers, it may need more than 32 bits.
type Bytes int64

// LeastQuota is the smallest quota. It keeps a number that was meant as gigabytes from
// stopping a tenant.
const LeastQuota = 1 << 20

// SetQuota is the request that gives a tenant a quota or, with null, the server's default.
type SetQuota struct {
	QuotaBytes Opt[Bytes] `json:"quota_bytes"`
}

func (p *SetQuota) finish() error {
	if !p.QuotaBytes.Null && p.QuotaBytes.Value < LeastQuota {
		return Invalid("quota_bytes", "must be at least %d, which is 1 MiB, or null for the server's default", LeastQuota)
	}
	return nil
}
