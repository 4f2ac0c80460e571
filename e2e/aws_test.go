//go:build linux

package e2e

import (
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/s3test"
)

// boto uploads an object in parts, and downloads it in ranges.
const boto = `
import os, sys, boto3
from boto3.s3.transfer import TransferConfig
endpoint, bucket = sys.argv[1:]
s3 = boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1")
parts = TransferConfig(multipart_threshold=5 << 20, multipart_chunksize=5 << 20)
data, key = os.urandom(11 << 20), "a folder/até+1=2&.bin"
open("up", "wb").write(data)
s3.upload_file("up", bucket, key, Config=parts)
s3.download_file(bucket, key, "down", Config=parts)
print(open("down", "rb").read() == data, [o["Key"] for o in s3.list_objects_v2(Bucket=bucket, Prefix="a folder/")["Contents"]])
`

func TestAnAWSClientWorksWithPlaceholders(t *testing.T) {
	t.Parallel()
	bucket := s3test.New(t)
	location, err := url.Parse(bucket.URL)
	must(t, err)
	front := location.Query().Get("endpoint")
	r := newRig(t)
	r.obeys()
	r.allow(front)
	host := "s3." + here
	vault, _ := r.serve().vaultWith(secretFor("AWS_ACCESS_KEY_ID", bucket.AccessKey, host), secretFor("AWS_SECRET_ACCESS_KEY", bucket.SecretKey, host))
	s := r.sessionWith(nil, limitedTo(host), obj{"vault_ids": list{vault}})
	if s.sh("/usr/bin/python3 -c 'import boto3' 2>/dev/null && echo yes; true") != "yes\n" {
		t.Skip("install Debian's python3-boto3")
	}
	must(t, os.WriteFile(s.file("transfer.py"), []byte(boto), 0o644))
	run := "AWS_EC2_METADATA_DISABLED=true /usr/bin/python3 transfer.py " + strings.Replace(front, "127.0.0.1", host, 1) + " " + location.Host

	equal(t, "boto3", s.sh(run), "True ['a folder/até+1=2&.bin']\n")
	equal(t, "the bucket", bucket.Objects(), []string{"a folder/até+1=2&.bin"})
	contains(t, s.sh("AWS_SECRET_ACCESS_KEY=guess "+run), "SignatureDoesNotMatch")
	lacks(t, s.sh("env"), bucket.SecretKey)
}
