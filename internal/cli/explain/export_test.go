package explain

import "k8s.io/client-go/kubernetes"

// SetClient gives a file's cluster an API server to ask.
func (cl *Cluster) SetClient(client kubernetes.Interface) { cl.client = client }
