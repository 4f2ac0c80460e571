// Package awschain finds credentials and a region as AWS's own tools do.
//
// It is apart from package s3 because it needs several service clients, which
// every test that uses the store would otherwise have to link.
package awschain

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/wakeful/wakeful/internal/store/s3"
)

// Load is an [s3.Chain] that asks the environment, the shared files and the machine's role.
func Load(ctx context.Context, region string) (aws.Config, error) {
	return config.LoadDefaultConfig(ctx, config.WithRegion(region), config.WithDefaultRegion(s3.DefaultRegion))
}
