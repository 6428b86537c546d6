package kineto

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKernelsThatCommunicate(t *testing.T) {
	const other = OtherLibrary
	for _, c := range []struct {
		kernel, collective string
		bypass             Bypass
	}{
		// NCCL and RCCL
		{"ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)", "allreduce", ""},
		{"ncclKernel_Reduce_RING_LL_Sum_float(ncclWorkElem)", "reduce", ""},
		{"ncclDevKernel_Broadcast_RING_LL(ncclDevKernelArgsStorage<4096ul>)", "broadcast", ""},
		{"_Z21ncclDevKernel_Generic24ncclDevKernelArgsStorageILm4096EE", "", ""},
		{"void rcclGenericKernel<1, false>(ncclDevComm*)", "", ""},
		{"ncclSymDevKernel_AllGather_LLMC(ncclSymDevArgs)", "allgather", Symmetric},
		{"ncclSymkDevKernel_AllReduce_RSxLDMC_AGxSTMC_sum_bf16(ncclSymkDevWorkArgs4K)", "allreduce", Symmetric},
		{"ncclSymkDevKernel_ReduceScatter_LD_sum_f32(ncclSymkDevWorkArgs4K)", "reducescatter", Symmetric},
		{"void lsa_simple_alltoall_kernel<8>(ncclDevComm)", "all_to_all", other},
		{"void nccl_ep::internode_ll::dispatch<false>(void*)", "deep_ep_dispatch", other},
		{"mscclKernel_Sum_half_Simple_false(ncclDevComm*)", "", other},
		// PyTorch
		{"void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>(c10::BFloat16*)", "allreduce", other},
		{"void (anonymous namespace)::two_shot_all_reduce_kernel_inplace<float, 16, 8>(float**)", "allreduce", other},
		{"void (anonymous namespace)::multimem_all_gather_kernel<16>(char*)", "allgather", other},
		{"c10d::symmetric_memory::barrier_kernel(unsigned int**, int, int, int, unsigned long)", "barrier", other},
		{"void c10d::intra_node_comm::hybridCubeMeshAllReduceKernel<true>(c10::BFloat16*)", "allreduce", other},
		{"c10d::nvshmem_extension::allToAllV(void*, void*, long*)", "all_to_all", other},
		// vLLM and SGLang
		{"void vllm::cross_device_reduce_2stage<__half, 8>(vllm::RankData*)", "allreduce", other},
		{"_ZN5aiter26cross_device_reduce_1stageIDF16_Li8EEEvPNS_8RankDataE", "allreduce", other},
		{"void quickreduce::allreduce_prototype_twoshot<A, __half>(__half const*)", "allreduce", other},
		{"void (anonymous namespace)::all_reduce_one_shot_push_kernel<__half, 4u, true>(A)", "allreduce", other},
		{"void sglang::allreduce_LL_1node<__half>(A)", "allreduce", other},
		// FlashInfer and TensorRT-LLM
		{"void flashinfer::trtllm_allreduce_fusion::allreduce_fusion_kernel_oneshot_lamport<1>(P)", "allreduce", other},
		{"void flashinfer::trtllm_mnnvl_allreduce::twoshotAllreduceKernel<8>(P)", "allreduce", other},
		{"void flashinfer::comm::pcie_ipc::ipc_rsag_push_param_kernel<8>(P)", "allreduce", other},
		{"void flashinfer::mixed_comm::reducescatter_kernel<8>(P)", "reducescatter", other},
		{"void flashinfer::comm::ulysses::ulysses_a2a_kernel<8>(P)", "all_to_all", other},
		{"flashinfer::trtllm_alltoall::moeAllToAllKernel(P)", "all_to_all", other},
		{"void tensorrt_llm::kernels::lowPrecisionTwoShotAllReduceKernel<__half>(P)", "allreduce", other},
		{"void tensorrt_llm::kernels::moe_alltoall::moeA2ADispatchKernel<8>(P)", "moe_dispatch", other},
		{"void userbuffers_fp16_sum_inplace_gpu_mc<8>(int)", "allreduce", other},
		{"void userbuffers_fp16_sum_inplace_gpu_mc_rs_oop<8>(int)", "reducescatter", other},
		// DeepEP
		{"void dpsk::ep::internode::combine<false, 8>(int4*)", "deep_ep_combine", other},
		{"void deep_ep::intranode::cached_notify_combine<8>(void**)", "deep_ep_notify", other},
		{"void deep_ep::legacy::internode_ll::dispatch<true, 7168>(void*)", "deep_ep_dispatch", other},
		{"void deep_ep::elastic::hybrid_combine_impl<8>(void*)", "deep_ep_combine", other},
		{"void deep_ep::elastic::barrier_impl<8>(void*)", "barrier", other},
	} {
		collective, communicates := recognize(c.kernel)
		assert.True(t, communicates, c.kernel)
		assert.Equal(t, c.collective, collective, c.kernel)
		assert.Equal(t, c.bypass, (&Call{KernelName: c.kernel}).Bypass(), c.kernel)
	}
}

func TestKernelsThatDoNot(t *testing.T) {
	for kernel, suspect := range map[string]bool{
		"triton_poi_fused_all_reduce_0":                                             false,
		"void at::native::reduce_kernel<512, 1>(R)":                                 false,
		"void flash::flash_fwd_splitkv_combine_kernel<4>(P)":                        false,
		"void dpsk::ep::internode::get_dispatch_layout<256>(long const*)":           false,
		"void deep_ep::elastic::dispatch_copy_epilogue_impl<8>(void*)":              false,
		"void flashinfer::trtllm_allreduce::reduce_fusion::rms_norm_kernel<8>(P)":   false,
		"flashinfer::trtllm_alltoall::moeLocalGatherDevice(P)":                      false,
		"void tensorrt_llm::kernels::moe_alltoall::moeA2APrepareCombineKernel<8>()": false,
		"__amd_rocclr_copyBuffer.kd":                                                false,
		"kernel_cutlass_gemm_allreduce_two_shot":                                    true,
		"c10d::symmetric_memory::wait_signal_kernel(unsigned int**)":                true,
		"void deep_ep::elastic::pp_recv_impl<8>(void*)":                             true,
	} {
		_, communicates := recognize(kernel)
		assert.False(t, communicates, kernel)
		assert.Equal(t, suspect, Label{Kind: Compute, Name: kernel}.MayCommunicate(), kernel)
	}
}

const gatherOfEight = `"Collective name": "_allgather_base", "In msg nelems": 4, "Out msg nelems": 32, "dtype": "Half", "Group size": 8`

func describeKernels(trace *Trace) (got []string) {
	for _, k := range trace.Kernels {
		got = append(got, fmt.Sprint(k.Collective, " ", k.Bypass(), ": ", k.Pieces, k.Duration/1000, k.End()/1000))
	}
	return got
}

func TestCollectiveOnCopyEngines(t *testing.T) {
	copyOf := func(name, start, duration string, external int) string {
		return event("gpu_memcpy", name, 7, start, duration, fmt.Sprintf(`"External id": %d, "correlation": 50`, external))
	}
	trace := read(t, document(
		event("cpu_op", "record_param_comms", 1, "0", "9", `"External id": 1, `+gatherOfEight),
		copyOf("Memcpy PtoP", "10", "30", 1), copyOf("Memcpy PtoP", "20", "30", 1), copyOf("Memcpy DtoD", "52", "8", 1),
		copyOf("Memcpy DtoD", "60", "5", 2), // an operator's
		// A call that has a kernel of its own needs no other.
		event("cpu_op", "record_param_comms", 1, "100", "9", `"External id": 3, `+gatherOfEight),
		event("kernel", "void c10d::checkForNaN<float>(float*)", 7, "105", "2", `"External id": 3, `+gatherOfEight),
		copyOf("Memcpy DtoD", "108", "2", 3),
		event("kernel", "ncclDevKernel_AllGather", 7, "110", "10", `"External id": 3, `+gatherOfEight)))
	assert.Equal(t, []string{"_allgather_base : 0 10 120", "_allgather_base copy engine: 3 48 60"}, describeKernels(trace))
	assert.Equal(t, Union{{60_000, 65_000}, {108_000, 110_000}}, trace.Activity.Unions(Unions{}).Copy)
}

func TestPiecesWithoutIdsGoByTheirPattern(t *testing.T) {
	var events []string
	for i := range 6 {
		name := []string{"__amd_rocclr_batchMemOp.kd", "__amd_rocclr_copyBufferBatch.kd", "__amd_rocclr_batchMemOp.kd"}[i%3]
		events = append(events, event("kernel", name, 7, fmt.Sprint(10*i), "9", gatherOfEight))
	}
	trace := read(t, document(events...))
	require.Equal(t, 6, trace.AllKernels)
	assert.Equal(t, []string{"_allgather_base copy engine: 3 27 29", "_allgather_base copy engine: 3 27 59"}, describeKernels(trace))
}

func FuzzKernelNames(f *testing.F) {
	f.Add("void (anonymous namespace)::a::all_reduce<1>(int)")
	f.Add("_Z4nccl")
	f.Fuzz(func(t *testing.T, kernel string) {
		collective, communicates := recognize(kernel)
		require.True(t, communicates || collective == "")
		require.LessOrEqual(t, len(Function(kernel)), len(kernel))
	})
}
