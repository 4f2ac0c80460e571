// Package nssdb writes the file cert9.db of Mozilla's NSS, from which Chromium on Linux
// takes the authorities that its user trusts.
//
// The file is a SQLite database with one row for each PKCS #11 object. A column is named
// "a" and an attribute's number in hexadecimal. An authority takes two objects: its
// certificate, and the trust in it.
package nssdb

import (
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/x509"
	"database/sql"
	"encoding/asn1"
	"encoding/binary"
	"fmt"
	"maps"
	"strings"

	_ "modernc.org/sqlite" // the driver
)

// The attributes, by their names in PKCS #11 and in NSS.
const (
	class, token, private, label, value        = "a0", "a1", "a2", "a3", "a11"
	certificateType, issuer, serialNumber      = "a80", "a81", "a82"
	subject, keyID, modifiable                 = "a101", "a102", "a170"
	serverAuth, clientAuth, codeSigning, email = "ace536358", "ace536359", "ace53635a", "ace53635b"
	stepUp, sha1Hash, md5Hash                  = "ace536360", "ace5363b4", "ace5363b5"
)

// The values.
var (
	certificateClass, trustClass = number(1), number(0xce534353)
	trustedAuthority, mustVerify = number(0xce534352), number(0xce534353)
	yes, no                      = []byte{1}, []byte{0}
)

func number(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }

var columns = []string{
	class, token, private, label, value, certificateType, issuer, serialNumber, subject, keyID, modifiable,
	serverAuth, clientAuth, codeSigning, email, stepUp, sha1Hash, md5Hash,
}

type object map[string][]byte

// New returns a database that trusts some certificates, in DER, to identify servers.
func New(ctx context.Context, certificates [][]byte) (file []byte, err error) {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return nil, err
	}
	defer db.Close()
	conn, err := db.Conn(ctx) // each connection has a database of its own
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if _, err := conn.ExecContext(ctx, "CREATE TABLE nssPublic (id PRIMARY KEY, "+strings.Join(columns, ", ")+")"); err != nil {
		return nil, err
	}
	for i, o := range objectsOf(certificates) {
		row := []any{i + 1}
		for _, column := range columns {
			row = append(row, sql.Null[[]byte]{V: o[column], Valid: o[column] != nil})
		}
		if _, err := conn.ExecContext(ctx, "INSERT INTO nssPublic VALUES (?"+strings.Repeat(", ?", len(columns))+")", row...); err != nil {
			return nil, err
		}
	}
	err = conn.Raw(func(driver any) (err error) {
		file, err = driver.(interface{ Serialize() ([]byte, error) }).Serialize()
		return err
	})
	return file, err
}

// objectsOf leaves out a certificate that cannot be read, as every TLS client does.
func objectsOf(certificates [][]byte) (objects []object) {
	for i, der := range certificates {
		c, err := x509.ParseCertificate(der)
		if err != nil {
			continue
		}
		serial, _ := asn1.Marshal(c.SerialNumber) // an integer cannot fail
		sha1Sum := sha1.Sum(der)
		md5Sum := md5.Sum(der)
		certificate := object{
			class: certificateClass, certificateType: number(0), value: der, subject: c.RawSubject, keyID: sha1Sum[:],
		}
		trust := object{
			class: trustClass, sha1Hash: sha1Sum[:], md5Hash: md5Sum[:], stepUp: no,
			serverAuth: trustedAuthority, clientAuth: mustVerify, codeSigning: mustVerify, email: mustVerify,
		}
		common := object{
			token: yes, private: no, modifiable: yes, label: fmt.Append(nil, "Wakeful ", i+1), issuer: c.RawIssuer, serialNumber: serial,
		}
		maps.Copy(certificate, common)
		maps.Copy(trust, common)
		objects = append(objects, certificate, trust)
	}
	return objects
}
