package paging

import (
	"context"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

func TestEveryPageOfAListIsVisited(t *testing.T) {
	api := fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
		List: func(_ context.Context, _ client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			asked, page := new(client.ListOptions).ApplyOptions(options), list.(*corev1.PodList)
			page.Items = append(page.Items, corev1.Pod{})
			page.Items[0].Name = fmt.Sprintf("%d in %s from %q", asked.Limit, asked.Namespace, asked.Continue)
			page.Continue = map[string]string{"": "second", "second": "third"}[asked.Continue]
			return nil
		},
	}).Build()
	var got []string
	err := Each(t.Context(), api, &corev1.PodList{}, func(pod *corev1.Pod) error {
		got = append(got, pod.Name)
		return nil
	}, client.InNamespace("a"))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]string{`500 in a from ""`, `500 in a from "second"`, `500 in a from "third"`}, got); diff != "" {
		t.Error(diff)
	}
}
