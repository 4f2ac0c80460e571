package wire

// The tools by which the primary thread manages workflow runs. Clients see none of their calls.
const (
	StartWorkflowTool    = "start_workflow"
	CheckWorkflowTool    = "check_workflow"
	StopWorkflowTool     = "stop_workflow"
	ContinueWorkflowTool = "continue_workflow"
)
