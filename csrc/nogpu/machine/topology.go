package machine

import (
	"fmt"
	"strings"
)

// Topology writes a node as NCCL_TOPO_FILE describes one: two processors, which share out
// the GPUs. Each GPU lies under a PCIe switch with its NIC, or else two GPUs share a switch.
func (m *Machine) Topology() string {
	var xml strings.Builder
	xml.WriteString("<system version=\"1\">\n")
	perSwitch := 1
	if m.Interconnect == PCIe {
		perSwitch = 2
	}
	switches := (m.GPUs + perSwitch - 1) / perSwitch
	perProcessor := (switches + 1) / 2
	for first := 0; first < switches; first += perProcessor {
		fmt.Fprintf(&xml, `<cpu numaid="%d" affinity="ffffffff" arch="x86_64" vendor="GenuineIntel"`, first/perProcessor)
		xml.WriteString(` familyid="6" modelid="143">` + "\n")
		for i := first; i < min(first+perProcessor, switches); i++ {
			m.writeSwitch(&xml, i*perSwitch, min((i+1)*perSwitch, m.GPUs))
		}
		xml.WriteString("</cpu>\n")
	}
	xml.WriteString("</system>\n")
	return xml.String()
}

// The buses near a GPU. The first is as cuda/device.c numbers it.
func gpuBus(gpu int) int    { return 0x10 + 4*gpu }
func nicBus(gpu int) int    { return gpuBus(gpu) + 1 }
func switchBus(gpu int) int { return gpuBus(gpu) + 2 }

func (m *Machine) openDevice(xml *strings.Builder, bus int, class, vendor string) {
	speed := "16.0 GT/s PCIe"
	if m.Interconnect == NVSwitch {
		speed = "32.0 GT/s PCIe"
	}
	fmt.Fprintf(xml, `<pci busid="0000:%02x:00.0" class="%s" vendor="%s" device="0x0"`, bus, class, vendor)
	fmt.Fprintf(xml, ` subsystem_vendor="0x0" subsystem_device="0x0" link_speed="%s" link_width="16">`+"\n", speed)
}

func (m *Machine) writeSwitch(xml *strings.Builder, firstGPU, endGPU int) {
	m.openDevice(xml, switchBus(firstGPU), "0x060400", "0x10b5")
	for gpu := firstGPU; gpu < endGPU; gpu++ {
		m.writeGPU(xml, gpu)
		// The NICs are spread evenly over the GPUs.
		nic := gpu * m.NICs / m.GPUs
		if m.NICs > 0 && (gpu == 0 || nic > (gpu-1)*m.NICs/m.GPUs) {
			m.openDevice(xml, nicBus(gpu), "0x020700", "0x15b3")
			fmt.Fprintf(xml, "<nic><net name=\"nic%d\"/></nic></pci>\n", nic)
		}
	}
	xml.WriteString("</pci>\n")
}

func (m *Machine) writeGPU(xml *strings.Builder, gpu int) {
	m.openDevice(xml, gpuBus(gpu), "0x030200", "0x10de")
	fmt.Fprintf(xml, "<gpu dev=\"%d\" sm=\"%d\" gdr=\"1\">\n", gpu, m.Capability)
	if m.Interconnect == NVSwitch {
		for nvswitch, links := range []int{4, 5, 5, 4} {
			fmt.Fprintf(xml, "<nvlink target=\"0000:f%d:00.0\" count=\"%d\" tclass=\"0x068000\"/>\n", nvswitch, links)
		}
	}
	xml.WriteString("</gpu></pci>\n")
}
