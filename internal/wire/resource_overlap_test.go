package wire

import "testing"

func TestAFileCannotTakeARepositorysPlaceByTheWorkspacesSecondPath(t *testing.T) {
	repository := Resource{Type: RepositoryResource, MountPath: "/workspace/src/app"}
	for path, refused := range map[string]bool{"/mnt/user/src": true, "/mnt/user/src/app": true, "/mnt/user/src/app/.env": false, "/mnt/user/other": false} {
		file := Resource{Type: FileResource, MountPath: path}
		for _, err := range []error{file.CheckNew([]Resource{repository}), repository.CheckNew([]Resource{file})} {
			if (err != nil) != refused {
				t.Errorf("%s gives %v", path, err)
			}
		}
	}
}
