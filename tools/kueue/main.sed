# Edits Kueue's main.go to leave out what the tests never use, and whose modules
# a mirror may lack: ProvisioningRequests, and every integration but Job.
/"k8s.io\/autoscaler\//d
/admissionchecks\/provisioning"/d
/autoscaling\.AddToScheme/d
/^\tif err := provisioning\./,/^\t}$/d
s|/pkg/controller/jobs"|/pkg/controller/jobs/job"|
