// Package awschain finds credentials as AWS's own tools do.
//
// It is apart from package s3 because it needs several service clients, which
// every test that uses the store would otherwise have to link.
package awschain

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
)

// Credentials returns those of the environment, the shared files or the machine's role.
func Credentials(ctx context.Context, region string) (aws.CredentialsProvider, error) {
	found, err := config.LoadDefaultConfig(ctx, config.WithRegion(region))
	return found.Credentials, err
}
