package trust

import (
	"crypto/sha1"
	"encoding/binary"
	"encoding/pem"
	"strconv"
)

// Certificates returns the certificates of a PEM bundle, in DER.
func Certificates(bundle []byte) (certificates [][]byte) {
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, block.Bytes)
		}
	}
	return certificates
}

// Keystore returns a Java keystore of trusted certificates, in the format JKS, which every Java
// reads. The libraries for that format import crypto/x509, which would slow each sandbox's start.
func Keystore(certificates [][]byte) []byte {
	const magic, version, trustedCertificate = 0xfeedfeed, 2, 2
	appendText := func(store []byte, text string) []byte {
		return append(binary.BigEndian.AppendUint16(store, uint16(len(text))), text...)
	}
	store := binary.BigEndian.AppendUint32(nil, magic)
	store = binary.BigEndian.AppendUint32(store, version)
	store = binary.BigEndian.AppendUint32(store, uint32(len(certificates)))
	for i, certificate := range certificates {
		store = binary.BigEndian.AppendUint32(store, trustedCertificate)
		store = appendText(store, "root-"+strconv.Itoa(i))
		store = binary.BigEndian.AppendUint64(store, 0) // its date
		store = appendText(store, "X.509")
		store = binary.BigEndian.AppendUint32(store, uint32(len(certificate)))
		store = append(store, certificate...)
	}

	// The format's checksum covers the password in UTF-16, a fixed phrase, and the entries.
	checksum := sha1.New()
	for _, letter := range []byte("changeit") { // the password of every JDK's own store
		checksum.Write([]byte{0, letter})
	}
	checksum.Write([]byte("Mighty Aphrodite"))
	checksum.Write(store)
	return checksum.Sum(store)
}
