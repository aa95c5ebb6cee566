package link

import (
	"crypto/tls"
	"errors"
	"net"

	"github.com/chronq/chronq/sink"
)

// HoldTLS marks err as a hold if either side turned down the other's certificate, which waiting does not cure.
func HoldTLS(err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	// crypto/tls reports the peer's alerts in this form only.
	op, isOp := errors.AsType[*net.OpError](err)
	if untrusted || isOp && op.Op == "remote error" {
		return sink.Hold(err)
	}
	return err
}
